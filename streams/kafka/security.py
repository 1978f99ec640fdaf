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
        sasl: "PLAIN", "SCRAM-SHA-256" or "SCRAM-SHA-512".
        username: The SASL user.
        password_file: A file that holds the SASL password.
        password: The SASL password itself. It is left out of the `repr`.
    """

    tls: bool = False
    """Encrypt, and check the brokers' certificates and names."""
    ca_file: str = ""
    """The PEM certificates that TLS trusts. Empty: the system's."""
    cert_file: str = ""
    """Our own PEM certificate, for brokers that ask for one."""
    key_file: str = ""
    """Its private key, not encrypted. Empty: the key is in cert_file."""
    sasl: Literal["", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = ""
    """The way to log in: "PLAIN", "SCRAM-SHA-256" or "SCRAM-SHA-512". Empty: none."""
    username: str = ""
    """For SASL."""
    password_file: str = ""
    """A file that holds the SASL password."""
    password: str = field(default="", repr=False)
    """Refused in this file. Use password_file, or DEFTSTREAM_KAFKA__PASSWORD."""

    def __post_init__(self) -> None:
        if not self.tls and (self.ca_file or self.cert_file):
            raise ValueError("ca_file and cert_file need tls = true")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if bool(self.sasl) != bool(self.username):
            raise ValueError("sasl and username need each other")

    def client_options(self) -> dict[str, Any]:
        """The Python clients' options. Each call reads the files, so secrets can be rotated."""
        transport = "SSL" if self.tls else "PLAINTEXT"
        options: dict[str, Any] = {"security_protocol": transport}
        if self.tls:
            options["ssl_context"] = self._context()
        if self.sasl:
            options |= {
                "security_protocol": f"SASL_{transport}",
                "sasl_mechanism": self.sasl,
                "sasl_plain_username": self.username,
                "sasl_plain_password": self._password(),
            }
        return options

    def librdkafka_options(self) -> dict[str, Any]:
        """The same options, by librdkafka's names."""
        given = self.client_options()
        options = {
            "security.protocol": given["security_protocol"],
            "ssl.ca.location": self.ca_file,
            "ssl.certificate.location": self.cert_file,
            "ssl.key.location": self.key_file or self.cert_file,
            "sasl.mechanism": self.sasl,
            "sasl.username": self.username,
            "sasl.password": given.get("sasl_plain_password"),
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
        if self.sasl:
            return (
                f"it did not let {self.username} in by {self.sasl}. Check the password, "
                "kafka.username, kafka.sasl and kafka.tls."
            )
        wanted = "kafka.cert_file" if self.tls else "kafka.tls"
        return f"it listens, but does not answer. It may want {wanted} or kafka.sasl."

    def _context(self) -> ssl.SSLContext:
        return tls_context("kafka", self.ca_file, self.cert_file, self.key_file)

    def _password(self) -> str:
        if not (password := read_secret("kafka.password", self.password, self.password_file)):
            raise ConfigError(
                "SASL needs a password. Set kafka.password_file or DEFTSTREAM_KAFKA__PASSWORD."
            )
        return password
