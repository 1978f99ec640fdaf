"""Loads the certificates and the secrets that a section of the config names."""

import ssl
from pathlib import Path

from .errors import ConfigError


def tls_context(
    section: str, ca_file: str, cert_file: str = "", key_file: str = ""
) -> ssl.SSLContext:
    """A client's context, which checks the server's certificate and name."""
    setting = "ca_file"
    try:
        context = ssl.create_default_context(cafile=ca_file or None)
        if cert_file:
            setting = f"cert_file or {section}.key_file"
            # Without a password, OpenSSL would ask the terminal for one.
            context.load_cert_chain(cert_file, key_file or None, password="")
    except OSError as error:
        raise ConfigError(f"{section}.{setting} cannot be loaded: {error.strerror}.") from error
    return context


def read_secret(setting: str, given: str, file: str) -> str:
    """The secret that is `given`, or else the one in the file that `<setting>_file` names."""
    try:
        return given or (file and Path(file).read_text("utf-8-sig").rstrip("\r\n"))
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise ConfigError(f"{setting}_file cannot be read: {cause}.") from None
