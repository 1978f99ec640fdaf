"""What each `serve` process reports of itself: heartbeats/servers/<name>.json in the archive."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from ...streams.errors import StorageError
from ..archive.commit import FORMAT_VERSION
from ..archive.metadata_store import MetadataStore
from ..archive.store import Store

_FOLDER = "heartbeats/servers"
_CHECK_EVERY_S, _WRITE_EVERY_S, _SILENT_FOR_S = 0.5, 15, 60


class ServerState(msgspec.Struct, frozen=True):
    """How a server is doing.

    Attributes:
        model: The version that it decides with, if any.
        why_not_ready: What its /readyz says if that fails.
        warnings: What it holds on to, because the newer one is of no use.
    """

    model: str | None
    why_not_ready: str | None
    warnings: list[str]


class ServerHeartbeat(msgspec.Struct, frozen=True):
    """A server's state at a time, in seconds since the epoch by its own clock."""

    host: str
    at_s: float
    state: ServerState
    v: int = FORMAT_VERSION


def send_server_heartbeats(
    store: Store, name: str, state: Callable[[], ServerState], stop: threading.Event
) -> None:
    """Write the state whenever it changes, and now and then. Remove it once `stop` is set."""
    file, last = f"{_FOLDER}/{name}.json", None
    while not stop.wait(_CHECK_EVERY_S):
        beat = ServerHeartbeat(socket.gethostname(), time.time(), state())
        if not last or beat.state != last.state or beat.at_s - last.at_s > _WRITE_EVERY_S:
            with suppress(StorageError):  # the server's sender reports an archive that is away
                MetadataStore(store).write(file, beat)
                last = beat
    with suppress(StorageError):
        store.delete(file)


def running_servers(store: Store) -> list[ServerHeartbeat]:
    """The last heartbeat of each server that has not fallen silent."""
    files = (f"{_FOLDER}/{name}" for name in sorted(store.names(_FOLDER)))
    beats = filter(None, (MetadataStore(store).read(file, ServerHeartbeat) for file in files))
    return [each for each in beats if time.time() - each.at_s < _SILENT_FOR_S]
