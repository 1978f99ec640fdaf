"""Binds the address of the console or of `serve`, and finds the token that guards it."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from ....streams.credentials import read_secret
from ....streams.errors import ConfigError
from ...config import Console, Serve

_MIN_TOKEN_LENGTH = 16
_SERVICES = {Console: ("console", "the console"), Serve: ("serve", "the server")}


@dataclass(frozen=True, slots=True)
class Listener:
    """A bound socket, and the token that users must give, or "" for none."""

    socket: socket.socket
    token: str

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://{f'[{host}]' if ':' in host else host}:{port}/"


@contextmanager
def open_listener(settings: Console | Serve, *, or_any_port: bool = False) -> Iterator[Listener]:
    """Bind a service's address. With `or_any_port`, a free port replaces one that is taken."""
    host, token = settings.host.strip("[]"), _token(settings)
    section, service = _SERVICES[type(settings)]
    is_guarded = token or (isinstance(settings, Console) and settings.oidc.issuer)
    try:
        family, *_, address = socket.getaddrinfo(host, settings.port, type=socket.SOCK_STREAM)[0]
        if not is_guarded and not ip_address(address[0]).is_loopback:
            raise ConfigError(
                f"Others could reach {service} at {host}, so it needs a token. Put one in "
                f"DEFTSTREAM_{section.upper()}__TOKEN, or in the file that "
                f"{section}.token_file names."
            )
        try:
            listener = socket.create_server(address, family=family)
        except OSError as error:
            if not (or_any_port and error.errno == errno.EADDRINUSE):
                raise
            listener = socket.create_server((address[0], 0), family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ConfigError(
            f"{service.capitalize()} cannot listen on {host!r}, port {settings.port}: {cause}. "
            "Choose another with --host or --port."
        ) from error
    with listener:
        yield Listener(listener, token)


def _token(settings: Console | Serve) -> str:
    section, service = _SERVICES[type(settings)]
    token = read_secret(f"{section}.token", settings.token.strip(), settings.token_file).strip()
    if (settings.token or settings.token_file) and not (
        len(token) >= _MIN_TOKEN_LENGTH and token.isprintable()
    ):
        raise ConfigError(
            f"{service.capitalize()}'s token must be one line of {_MIN_TOKEN_LENGTH} characters "
            "or more. `openssl rand -hex 24` makes one."
        )
    return token


def names_loopback(host: str) -> bool:
    """Whether a request's `Host` is this machine.

    A service with no token must check that: another site may point a name of its own at
    127.0.0.1, and a browser would then take the service for that site's.
    """
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
