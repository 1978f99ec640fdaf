"""TLS and SASL settings, for each Kafka client library."""

import socket
import ssl
from dataclasses import dataclass, field
from typing import Any, Literal

from ..credentials import read_secret, tls_context
from ..errors import ConfigError


@dataclass(frozen=True, slots=True, kw_only=True)
class Security:
    """The TLS and SASL settings of a Kafka client. The default uses neither.

        Security(tls=True, sasl="SCRAM-SHA-512", username="fraud", password_file="/run/secret")

    The arguments are keywords, with the names of the settings in the config's `[kafka]`.

    Args:
        tls: Whether to encrypt, and to check the brokers' certificates and names.
        ca_file: The PEM certificates to trust. By default, the system's.
        cert_file: The client's PEM certificate, for brokers that ask for one.
        key_file: Its unencrypted private key, unless that is in `cert_file`.
        sasl: "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512" or "OAUTHBEARER".
        username: The SASL user, or the OAuth client's id.
        password_file: A file that holds the SASL password, or the OAuth client's secret.
        password: The same itself. It is left out of the `repr`.
        token_url: The OAuth provider's token endpoint.
        token_scope: The scope to ask it for.
        token_file: In place of a provider, a file that something else keeps a fresh token in.
        token_extensions: SASL extensions, such as Confluent Cloud's `logicalCluster`.
    """

    tls: bool = False
    """Encrypt, and check the brokers' certificates and names."""
    ca_file: str = ""
    """The PEM certificates that TLS trusts. Empty: the system's."""
    cert_file: str = ""
    """Our own PEM certificate, for brokers that ask for one."""
    key_file: str = ""
    """Its private key, not encrypted. Empty: the key is in cert_file."""
    sasl: Literal["", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = ""
    """The way to log in: "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER". Empty: none."""
    username: str = ""
    """For SASL. With token_url, the client's id."""
    password_file: str = ""
    """A file that holds the SASL password or, with token_url, the client's secret."""
    password: str = field(default="", repr=False)
    """Refused in this file. Use password_file, or DEFTSTREAM_KAFKA__PASSWORD."""
    token_url: str = ""
    """For OAUTHBEARER: the provider's token endpoint, which grants client credentials."""
    token_scope: str = ""
    """The scope to ask it for."""
    token_file: str = ""
    """Or else a file that holds a token, and that something else keeps fresh."""
    token_extensions: dict[str, str] = field(default_factory=dict, hash=False)
    """SASL extensions, such as {logicalCluster = "lkc-1", identityPoolId = "pool-1"}."""

    def __post_init__(self) -> None:
        if not self.tls and (self.ca_file or self.cert_file):
            raise ValueError("ca_file and cert_file need tls = true")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if bool(self.token_url) + bool(self.token_file) != (self.sasl == "OAUTHBEARER"):
            raise ValueError('sasl = "OAUTHBEARER" goes with either token_url or token_file')
        if bool(self.sasl) != bool(self.username) and not self.token_file:
            raise ValueError("sasl and username need each other")

    def librdkafka_options(self) -> dict[str, Any]:
        """librdkafka's options. Each call reads the files, which may change."""
        if self.tls:
            self._context()  # whose errors name the setting
        is_oauth, system = self.sasl == "OAUTHBEARER", ssl.get_default_verify_paths()
        options = {
            "security.protocol": self._protocol,
            # Both clients must trust the same authorities, and so both go by Python's.
            "ssl.ca.location": self.tls and (self.ca_file or system.cafile or system.capath),
            "ssl.certificate.location": self.cert_file,
            "ssl.key.location": self.key_file or self.cert_file,
            "sasl.mechanism": self.sasl,
            "sasl.username": not is_oauth and self.username,
            "sasl.password": self.sasl and not is_oauth and self._password(),
            "oauth_cb": is_oauth and self._token_provider().for_librdkafka,
        }
        return {name: value for name, value in options.items() if value}

    def aiokafka_options(self) -> dict[str, Any]:
        """The TLS and SASL settings as aiokafka's options."""
        is_oauth = self.sasl == "OAUTHBEARER"
        options = {
            "security_protocol": self._protocol,
            "ssl_context": self.tls and self._context(),
            "sasl_mechanism": self.sasl,
            "sasl_plain_username": not is_oauth and self.username,
            "sasl_plain_password": self.sasl and not is_oauth and self._password(),
            "sasl_oauth_token_provider": is_oauth and self._token_provider(),
        }
        return {name: value for name, value in options.items() if value}

    def diagnose(self, host: str, port: int) -> str | None:
        """Explain why a broker refuses this client, which the libraries only log.

        It returns None if nothing listens at the address.
        """
        try:
            connection = socket.create_connection((host, port), timeout=3)
        except (OSError, OverflowError):
            return None
        try:
            with connection:
                if self.tls:
                    self._context().wrap_socket(connection, server_hostname=host).close()
        except ssl.SSLCertVerificationError as error:
            return f"its certificate is not trusted ({error.verify_message}). Check kafka.ca_file."
        except OSError as error:
            return f"the TLS handshake failed ({error}). Check the port and kafka.tls."
        if self.sasl == "OAUTHBEARER":
            return "it did not take the token. Check its audience, its expiry and kafka.tls."
        if self.sasl:
            return (
                f"it did not let {self.username} in by {self.sasl}. Check the password, "
                "kafka.username, kafka.sasl and kafka.tls."
            )
        wanted = "kafka.cert_file" if self.tls else "kafka.tls"
        return f"it listens, but does not answer. It may want {wanted} or kafka.sasl."

    @property
    def _protocol(self) -> str:
        return ("SASL_" if self.sasl else "") + ("SSL" if self.tls else "PLAINTEXT")

    def _context(self) -> ssl.SSLContext:
        return tls_context("kafka", self.ca_file, self.cert_file, self.key_file)

    def _token_provider(self) -> Any:
        from . import oauth  # which imports the clients, as reading a config must not

        source = oauth.TokenSource(
            file=self.token_file,
            url=self.token_url,
            client=self.username,
            secret=self._password() if self.token_url else "",
            scope=self.token_scope,
            ca_file=self.ca_file,
        )
        oauth.current_token(source)  # so that a failure is raised here, with its cause
        return oauth.TokenProvider(source, self.token_extensions)

    def _password(self) -> str:
        if not (password := read_secret("kafka.password", self.password, self.password_file)):
            raise ConfigError(
                "SASL needs a password. Set kafka.password_file or DEFTSTREAM_KAFKA__PASSWORD."
            )
        return password
