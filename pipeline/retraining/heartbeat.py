"""The trainer's sign of life. It lies in the archive, where `status` finds it from any machine."""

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
_EVERY_S = 15


class Heartbeat(msgspec.Struct, frozen=True):
    at: datetime
    host: str
    stopped: bool
    trouble: str = ""
    v: int = FORMAT_VERSION

    @property
    def alive(self) -> bool:
        return not self.stopped and datetime.now(UTC) - self.at < timedelta(seconds=4 * _EVERY_S)

    @classmethod
    def last(cls, metadata_store: MetadataStore) -> "Heartbeat | None":
        return metadata_store.read(_FILE, cls)

    @classmethod
    def is_heard(cls, metadata_store: MetadataStore) -> bool:
        return bool((beat := cls.last(metadata_store)) and beat.alive)


@contextmanager
def beating(metadata_store: MetadataStore, trouble: Callable[[], str]) -> Iterator[None]:
    """In a thread, so that it goes on through a long job."""

    def beat(*, stopped: bool) -> None:
        with suppress(StorageError):  # the trainer itself reports an archive that is away
            now, host = datetime.now(UTC), socket.gethostname()
            metadata_store.write(_FILE, Heartbeat(now, host, stopped, without_secrets(trouble())))

    def keep_on() -> None:
        while not stop.wait(_EVERY_S):
            beat(stopped=False)

    beat(stopped=False)
    stop, thread = Event(), Thread(target=keep_on, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        beat(stopped=True)
