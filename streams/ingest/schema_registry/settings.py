"""The `[schema_registry]` section of the config. A field's docstring is its comment there."""

from dataclasses import dataclass, field
from typing import Literal

Output = Literal[
    "scores",
    "alerts",
    "previews",
    "windows",
    "rejected",
    "decisions",
    "cases",
    "revisions",
    "account_scores",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class RegistrySettings:
    """Where the Schema Registry is, how to sign in to it, and which outputs are Avro."""

    url: str = ""
    """Its address, or several with commas between. Empty: every message is JSON."""
    avro_outputs: tuple[Output, ...] = ()
    """The topics to write as Avro, such as ["scores", "alerts"]. The rest are JSON."""
    ca_file: str = ""
    """The PEM certificates that TLS trusts. Empty: the system's."""
    cert_file: str = ""
    """Our own PEM certificate, for a registry that asks for one."""
    key_file: str = ""
    """Its private key, not encrypted. Empty: the key is in cert_file."""
    username: str = ""
    """For basic authentication: a user, or an API key."""
    password_file: str = ""
    """A file that holds that user's password."""
    password: str = field(default="", repr=False)
    """Refused in this file. Use password_file, or DEFTSTREAM_SCHEMA_REGISTRY__PASSWORD."""
    token_file: str = ""
    """A file that holds a bearer token. It is read for each request, so it can be renewed."""
    logical_cluster: str = ""
    """With a token for Confluent Cloud: the registry's id, such as "lsrc-abc123"."""
    identity_pool: str = ""
    """And the identity pool that accepts the token, such as "pool-AbCd"."""

    def __post_init__(self) -> None:
        if not all(each.startswith(("http://", "https://")) for each in self.urls):
            raise ValueError("url must begin with http:// or https://")
        if self.avro_outputs and not self.url:
            raise ValueError("avro_outputs needs url")
        if self.username and self.token_file:
            raise ValueError("username and token_file are two ways to sign in. Choose one")
        if (self.logical_cluster or self.identity_pool) and not self.token_file:
            raise ValueError("logical_cluster and identity_pool need token_file")

    @property
    def urls(self) -> list[str]:
        return [each.strip().rstrip("/") for each in self.url.split(",") if each.strip()]
