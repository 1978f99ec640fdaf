"""The trainer's heartbeat. It is kept in the archive, where `status` finds it from any machine."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from threading import Event, Thread

import msgspec

from ...streams.errors import StorageError, without_secrets
from ..archive.commit import FORMAT_VERSION
from ..archive.metadata_store import MetadataStore

_FILE = "trainer/heartbeat.json"
_INTERVAL_S = 15


class Heartbeat(msgspec.Struct, frozen=True):
    """What a trainer last reported of itself.

    Attributes:
        stopped: Whether the trainer shut down cleanly.
        error: The error that keeps it from working, or "".
    """

    at: datetime
    host: str
    stopped: bool
    error: str = msgspec.field(default="", name="trouble")
    v: int = FORMAT_VERSION

    @property
    def alive(self) -> bool:
        return not self.stopped and datetime.now(UTC) - self.at < timedelta(seconds=4 * _INTERVAL_S)

    @classmethod
    def last(cls, metadata_store: MetadataStore) -> "Heartbeat | None":
        return metadata_store.read(_FILE, cls)

    @classmethod
    def is_trainer_alive(cls, metadata_store: MetadataStore) -> bool:
        return bool((heartbeat := cls.last(metadata_store)) and heartbeat.alive)


@contextmanager
def send_heartbeats(metadata_store: MetadataStore, error: Callable[[], str]) -> Iterator[None]:
    """Write heartbeats from a thread, so that they go on through a long job.

    Args:
        metadata_store: Where they go.
        error: Gives the trainer's present error, or "".
    """

    def write(*, stopped: bool) -> None:
        with suppress(StorageError):  # the trainer itself reports an unreachable archive
            now, host = datetime.now(UTC), socket.gethostname()
            metadata_store.write(_FILE, Heartbeat(now, host, stopped, without_secrets(error())))

    def write_until_stopped() -> None:
        while not stop.wait(_INTERVAL_S):
            write(stopped=False)

    write(stopped=False)
    stop, thread = Event(), Thread(target=write_until_stopped, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        write(stopped=True)
