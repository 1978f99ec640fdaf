"""Gathers what a worker's heartbeats say of each shard: its models and its traffic."""

import time
from collections import deque
from dataclasses import dataclass, field

from ..runtime.heartbeats import SHARDS, Sample, ShardState

_SAMPLES = int(900 / SHARDS.every_s)  # a quarter of an hour
_STALE_S = 10  # a lag that is older than this is unknown


@dataclass(slots=True)
class _Figures:
    """A shard's latest figures, and its samples so far."""

    champion: str | None = None
    challenger: str | None = None
    lag: int = 0
    polled_at_s: float = 0
    read: int = 0
    sampled_read: int = 0
    sampled_at_s: float = field(default_factory=time.time)
    samples: deque[Sample] = field(default_factory=lambda: deque(maxlen=_SAMPLES))

    def sample(self) -> ShardState:
        now_s, read = time.time(), self.read
        rate = (read - self.sampled_read) / max(now_s - self.sampled_at_s, 1)
        lag = self.lag if now_s - self.polled_at_s < _STALE_S else None
        self.samples.append(Sample(round(now_s, 1), round(rate, 2), lag))
        self.sampled_read, self.sampled_at_s = read, now_s
        return ShardState(self.champion, self.challenger, list(self.samples))


class Heartbeats:
    """The states of the shards that this worker has."""

    def __init__(self) -> None:
        self._shards: dict[int, _Figures] = {}

    def assign(self, shards: list[int]) -> None:
        """Leave the heartbeats of any other shards to their new workers."""
        self._shards = {shard: self._shards.get(shard) or _Figures() for shard in shards}

    def record_poll(self, shard: int, *, read: int, lag: int) -> None:
        """Note the records of the edge topic that a poll has brought, and those still unread."""
        state = self._shards[shard]
        state.read, state.lag, state.polled_at_s = state.read + read, lag, time.time()

    def record_models(self, shard: int, champion: str | None, challenger: str | None) -> None:
        self._shards[shard].champion, self._shards[shard].challenger = champion, challenger

    def sample(self) -> dict[str, ShardState]:
        """Take a sample of each shard's traffic, and return the states by name."""
        return {str(shard): figures.sample() for shard, figures in self._shards.items()}
