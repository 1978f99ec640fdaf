"""Listens for the console's requests."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from ...streams.errors import ConfigError
from ..config.sections import Console

_MIN_TOKEN_LENGTH = 16
_THREADS = 32  # more than all bulkheads together


@dataclass(frozen=True, slots=True)
class Listener:
    """A bound socket, and the token that users must give, or "" for none."""

    socket: socket.socket
    token: str

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://{f'[{host}]' if ':' in host else host}:{port}/"

    def server(self, app: Any) -> Any:
        """A Waitress server for `app`. Its `run()` serves until a KeyboardInterrupt."""
        from waitress.server import create_server

        return create_server(
            app, sockets=[self.socket], threads=_THREADS, ident=None, max_request_body_size=1 << 16
        )


@contextmanager
def open_listener(settings: Console, *, or_any_port: bool = False) -> Iterator[Listener]:
    """Bind the console's address. With `or_any_port`, a free port replaces one that is taken."""
    host, token = settings.host.strip("[]"), _token(settings)
    try:
        family, *_, address = socket.getaddrinfo(host, settings.port, type=socket.SOCK_STREAM)[0]
        if not token and not ip_address(address[0]).is_loopback:
            raise ConfigError(
                f"Others could reach the console at {host}, so it needs a token. Put one in "
                "DEFTSTREAM_CONSOLE__TOKEN, or in the file that console.token_file names."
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
            f"The console cannot listen on {host!r}, port {settings.port}: {cause}. "
            "Choose another with --host or --port."
        ) from error
    with listener:
        yield Listener(listener, token)


def _token(settings: Console) -> str:
    if not (token := settings.token.strip()) and settings.token_file:
        try:
            token = Path(settings.token_file).read_text("utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise ConfigError(f"console.token_file cannot be read: {cause}.") from None
    if (settings.token or settings.token_file) and not (
        len(token) >= _MIN_TOKEN_LENGTH and token.isprintable()
    ):
        raise ConfigError(
            f"The console's token must be one line of {_MIN_TOKEN_LENGTH} characters or more. "
            "`openssl rand -hex 24` makes one."
        )
    return token
