"""The config's `[console]`, `[serve]` and `[webhook]`. A field's docstring is its comment there."""

from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit


@dataclass(frozen=True, slots=True)
class OpenIdConnect:
    """The provider through which people sign in to the console, and the roles that it gives."""

    issuer: str = ""
    """The provider's issuer URL. Empty: nobody signs in through one."""
    client_id: str = ""
    """The console's client id there. Its redirect URI is <console.url>/sign-in/callback."""
    client_secret_file: str = ""
    """A file that holds the client's secret. A public client has none."""
    client_secret: str = field(default="", repr=False)
    """Refused in this file. Use client_secret_file, or DEFTSTREAM_CONSOLE__OIDC__CLIENT_SECRET."""
    ca_file: str = ""
    """The PEM certificates that TLS trusts. Empty: the public authorities'."""
    scopes: tuple[str, ...] = ("profile", "email")
    """The scopes to ask for, besides "openid"."""
    name_claim: str = "preferred_username"
    """The claim whose value is the name on a person's actions."""
    roles_claim: str = "roles"
    """The claim that lists a person's roles or groups, such as "realm_access.roles"."""
    viewers: tuple[str, ...] = ("viewer",)
    """The values of that claim that let a person read everything."""
    analysts: tuple[str, ...] = ("analyst",)
    """Those that also let them give verdicts and work cases."""
    administrators: tuple[str, ...] = ("administrator",)
    """Those that also let them retrain, promote and roll back."""

    def __post_init__(self) -> None:
        if self.issuer and not self.issuer.startswith(("http://", "https://")):
            raise ValueError("issuer must begin with https://")
        if bool(self.issuer) != bool(self.client_id):
            raise ValueError("issuer and client_id are needed together")


@dataclass(frozen=True, slots=True)
class Console:
    """Where the console listens, and who may use it."""

    host: str = "127.0.0.1"
    """The address that the console listens on. Any but loopback needs a token or [console.oidc]."""
    port: int = 8710
    """Its port, or 0 for a free one."""
    url: str = ""
    """Where browsers find it, if a proxy stands before it, as in "https://fraud.example.com"."""
    token_file: str = ""
    """A file that holds a shared token, of 16 characters or more, for administrators."""
    token: str = field(default="", repr=False)
    """Refused in this file. Use token_file, or DEFTSTREAM_CONSOLE__TOKEN."""
    mlflow_url: str = ""
    """Where a browser finds MLflow. Empty: storage.mlflow if that is a server."""
    write_named_labels: bool = False
    """Whether verdicts may be written to a topic of labels that [topics] names."""
    oidc: OpenIdConnect = field(default_factory=OpenIdConnect)

    def __post_init__(self) -> None:
        if not 0 <= self.port < 1 << 16:
            raise ValueError("port must be between 0 and 65535")
        for name, url in (("url", self.url), ("mlflow_url", self.mlflow_url)):
            if url and not url.startswith(("http://", "https://")):
                raise ValueError(f"{name} must begin with http:// or https://")
        if urlsplit(self.url).path.strip("/"):
            raise ValueError("url cannot have a path: the console needs a host name of its own")


@dataclass(frozen=True, slots=True)
class Serve:
    """Where `serve` listens, who may call it, and what it does with the edges that it decides."""

    host: str = "127.0.0.1"
    """The address that it listens on. Any but loopback needs a token."""
    port: int = 8720
    """Its port, or 0 for a free one."""
    token_file: str = ""
    """A file that holds the token that callers give as a bearer token: 16 characters or more."""
    token: str = field(default="", repr=False)
    """Refused in this file. Use token_file, or DEFTSTREAM_SERVE__TOKEN."""
    durable: bool = True
    """Whether an answer waits for the disk. If not, a power cut loses the last second's."""
    remember: int = 1_000_000
    """For so many of the latest decisions, a retry gets the first answer."""
    max_waiting: int = 256
    """With so many requests waiting, another gets a 503 at once."""
    stale_after: str = "5s"
    """Answers say `stale` once the input topics have not been read to their ends for so long."""
    ready_without_kafka: bool = False
    """Whether /readyz passes if Kafka is away at the start, so that it has never caught up."""
    rules_only: bool = False
    """Whether the rules alone decide. Otherwise, once there is a champion, a model must too."""

    def __post_init__(self) -> None:
        if not 0 <= self.port < 1 << 16:
            raise ValueError("port must be between 0 and 65535")
        if self.remember < 1 or self.max_waiting < 1:
            raise ValueError("remember and max_waiting must be at least 1")


EventType = Literal["alert", "alarm", "promotion", "resolution", "decision"]


@dataclass(frozen=True, slots=True)
class Webhook:
    """Where `deftstream webhook` posts events, and how it signs them."""

    url: str = ""
    """The receiver's address."""
    events: tuple[EventType, ...] = ("alert", "alarm", "promotion", "resolution")
    """The types of event that it is sent. Add "decision" for each answer of `serve`."""
    secret_file: str = ""
    """A file that holds the secret with which events are signed: 16 characters or more."""
    secret: str = field(default="", repr=False)
    """Refused in this file. Use secret_file, or DEFTSTREAM_WEBHOOK__SECRET."""
    ca_file: str = ""
    """The PEM certificates that TLS trusts. Empty: the system's."""
    timeout: float = 15
    """The seconds for which the receiver may be silent, before an event is sent again."""
    connections: int = 8
    """How many alerts may be under way at once. With 1, they come in order."""

    def __post_init__(self) -> None:
        if self.url and not self.url.startswith(("http://", "https://")):
            raise ValueError("url must begin with http:// or https://")
        if not (0 < self.timeout <= 3_600 and 1 <= self.connections <= 100):
            raise ValueError("timeout must be up to 3,600 seconds, and connections from 1 to 100")
