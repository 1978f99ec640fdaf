"""The console's HTTP server."""

from typing import Any

from waitress.channel import HTTPChannel
from waitress.server import create_server

from ..operations.listener import Listener
from .security import LARGEST_REQUEST

_THREADS = 64  # more than all bulkheads together
_CONNECTIONS = 400  # which leaves files to spare under the usual limit of 1,024
_LARGEST_HEADERS = 1 << 16  # bytes, with the cookies of all that share the host's name
REQUEST_WITHIN_S = 15


class _Channel(HTTPChannel):
    """A connection whose time-out runs from its last answer, however many bytes trickle in."""

    def handle_read(self) -> None:
        answered_s = self.last_activity
        super().handle_read()
        if not self.requests:
            self.last_activity = answered_s


def server_for(app: Any, listener: Listener) -> Any:
    """A Waitress server for `app`. Its `run()` serves until a KeyboardInterrupt."""
    server: Any = create_server(
        app,
        sockets=[listener.socket],
        threads=_THREADS,
        ident=None,
        max_request_body_size=LARGEST_REQUEST,
        max_request_header_size=_LARGEST_HEADERS,
        connection_limit=_CONNECTIONS,
        asyncore_use_poll=True,
        channel_timeout=REQUEST_WITHIN_S,
        cleanup_interval=1,
    )
    server.channel_class = _Channel
    return server
