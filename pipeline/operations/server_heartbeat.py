"""Sends a `serve` process's heartbeats."""

import threading
from collections.abc import Callable

from ..archive.store import Store
from ..runtime.heartbeats import SERVERS, ServerState


def send_server_heartbeats(
    store: Store, name: str, state: Callable[[], ServerState], stop: threading.Event
) -> None:
    with SERVERS.beating(store, lambda: {name: state()}):
        stop.wait()
