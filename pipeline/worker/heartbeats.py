"""Writes each shard's heartbeat, from a thread, so that a long window does not stop it."""

import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Event, Thread

from ...streams.errors import StorageError
from ..archive.store import Store
from ..operations.worker_heartbeat import EVERY_S, Sample, WorkerHeartbeat

_SAMPLES = 900 // EVERY_S  # a quarter of an hour
_STALE_S = 10  # a lag that is older than this is unknown
_LAST_WRITE_S = 2


@dataclass(slots=True)
class _ShardState:
    """A shard's latest figures, and its samples so far."""

    champion: str | None = None
    challenger: str | None = None
    lag: int = 0
    polled_at_s: float = 0
    read: int = 0
    sampled_read: int = 0
    sampled_at_s: float = field(default_factory=time.time)
    samples: deque[Sample] = field(default_factory=lambda: deque(maxlen=_SAMPLES))

    def sample(self) -> list[Sample]:
        now_s, read = time.time(), self.read
        rate = (read - self.sampled_read) / max(now_s - self.sampled_at_s, 1)
        lag = self.lag if now_s - self.polled_at_s < _STALE_S else None
        self.samples.append(Sample(round(now_s, 1), round(rate, 2), lag))
        self.sampled_read, self.sampled_at_s = read, now_s
        return list(self.samples)


class Heartbeats:
    """The heartbeats of the shards that this worker has. A `with` block keeps them going."""

    def __init__(self, store: Store) -> None:
        self._store, self._stop = store, Event()
        self._shards: dict[int, _ShardState] = {}
        self._thread = Thread(target=self._run, name="heartbeats", daemon=True)

    def __enter__(self) -> "Heartbeats":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(_LAST_WRITE_S)  # a store that hangs must not hold up a shutdown

    def assign(self, shards: list[int]) -> None:
        """Leave the heartbeats of any other shards to their new workers."""
        self._shards = {shard: self._shards.get(shard) or _ShardState() for shard in shards}

    def record_poll(self, shard: int, *, read: int, lag: int) -> None:
        """Note the records of the edge topic that a poll has brought, and those still unread."""
        state = self._shards[shard]
        state.read, state.lag, state.polled_at_s = state.read + read, lag, time.time()

    def record_models(self, shard: int, champion: str | None, challenger: str | None) -> None:
        self._shards[shard].champion, self._shards[shard].challenger = champion, challenger

    def _run(self) -> None:
        stopped = False
        while not stopped:
            stopped = self._stop.wait(EVERY_S)
            for shard, state in self._shards.items():
                heartbeat = WorkerHeartbeat(
                    shard, state.champion, state.challenger, state.sample(), stopped
                )
                with suppress(StorageError):  # which the next commit will report, if it lasts
                    heartbeat.save(self._store)
