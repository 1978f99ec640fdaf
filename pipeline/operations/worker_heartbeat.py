"""What a worker reports of each shard every few seconds: heartbeats/shard-<n>.json in the archive.

Commits cannot tell how a worker is doing, since one that keeps up may make one only each minute.
"""

import time
from typing import NamedTuple

import msgspec

from ..archive.commit import FORMAT_VERSION
from ..archive.metadata_store import MetadataStore
from ..archive.store import Store

EVERY_S = 3
_SILENT_FOR_S = 20  # after which a worker is taken to be gone
_FOLDER = "heartbeats"


class Sample(NamedTuple):
    """A shard's traffic at one moment.

    Attributes:
        at_s: The worker's clock, in seconds since the epoch.
        rate: The records a second that it has read from the edge topic since the sample before.
        lag: The records there that it has yet to read. None if Kafka has not answered since then.
    """

    at_s: float
    rate: float
    lag: int | None


class WorkerHeartbeat(msgspec.Struct, frozen=True):
    """The state of one shard in the worker that has it.

    Attributes:
        champion: The version that scores, if any does.
        challenger: The version that scores in shadow, if any does.
        samples: The last minutes' traffic, oldest first. There is at least one.
        stopped: Whether the worker has shut down cleanly.
    """

    shard: int
    champion: str | None
    challenger: str | None
    samples: list[Sample]
    stopped: bool = False
    v: int = FORMAT_VERSION

    @property
    def alive(self) -> bool:
        return not self.stopped and time.time() - self.samples[-1].at_s < _SILENT_FOR_S

    def save(self, store: Store) -> None:
        MetadataStore(store).write(f"{_FOLDER}/shard-{self.shard}.json", self)


def worker_heartbeats(store: Store) -> list[WorkerHeartbeat]:
    """The last heartbeat of each shard that has had a worker."""
    files = (f"{_FOLDER}/{name}" for name in sorted(store.names(_FOLDER)) if name.endswith(".json"))
    return [each for file in files if (each := MetadataStore(store).read(file, WorkerHeartbeat))]
