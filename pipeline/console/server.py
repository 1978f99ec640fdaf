"""The console's HTTP server."""

from typing import Any

from waitress.server import create_server

from ..operations.listener import Listener
from .security import LARGEST_REQUEST

_THREADS = 64  # more than all bulkheads together


def server_for(app: Any, listener: Listener) -> Any:
    """A Waitress server for `app`. Its `run()` serves until a KeyboardInterrupt."""
    return create_server(
        app,
        sockets=[listener.socket],
        threads=_THREADS,
        ident=None,
        max_request_body_size=LARGEST_REQUEST,
    )
