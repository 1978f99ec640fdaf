"""What the shards of one worker process share: settings, services, totals and heartbeats."""

import logging
import time
from collections import deque
from dataclasses import dataclass, field

from ....streams.ingest.schema_registry import AvroOutputs, Output
from ....streams.kafka import Cluster
from ...archive import SHARDS, Sample, ShardState
from ...checkpoints import PendingCommit
from ...config import Config
from ...engine import ActiveModels
from ..operations import Metrics

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Totals:
    """What one run of the worker has committed. It is the output of `worker --json`.

    Attributes:
        windows: Windows that were scored.
        collected: Windows that closed while there was no model to score them.
        waiting: Edges in windows that were still open at the last poll.
        gaps: A description of each stretch of input that is known to be missing.
    """

    windows: int = 0
    collected: int = 0
    scores: int = 0
    alerts: int = 0
    late: int = 0
    duplicates: int = 0
    rejected: int = 0
    waiting: int = 0
    gaps: list[str] = field(default_factory=list)

    def add(self, pending: PendingCommit) -> None:
        """Count a commit that has succeeded, and log it."""
        summaries = pending.summaries
        self.windows += len(summaries)
        self.collected += len(pending.collected)
        self.scores += sum(each.scores for each in summaries)
        self.alerts += len(pending.alerts)
        self.late += sum(each.late for each in summaries)
        self.duplicates += sum(each.duplicates for each in summaries)
        self.rejected += len(pending.rejected)
        self.gaps += [gap.detail for gap in pending.gaps]
        self._log(pending)

    def _log(self, pending: PendingCommit) -> None:
        if summaries := pending.summaries:
            last = summaries[-1]
            counts = f"{self.scores:,} scores and {self.alerts:,} alerts so far"
            log.info("Committed up to window %d of shard %d: %s", last.window, last.shard, counts)
        if late := sum(each.late for each in summaries):
            log.warning("Edges that came after their window had closed: %d. See window.grace", late)
        if collected := pending.collected:
            last = collected[-1]
            log.info("Collected up to window %d of shard %d", last.window, last.shard)
        if rejected := pending.rejected:
            first = f"{rejected[0].topic} as {rejected[0].reason}: {rejected[0].detail!r}"
            log.warning("Records rejected: %d, the first from %s", len(rejected), first)
        for gap in pending.gaps:
            log.warning("Going on after a gap. %s", gap.detail)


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


@dataclass(frozen=True, slots=True)
class WorkerContext:
    """What all the shards of one worker process share.

    Attributes:
        active_models: The models that every shard should serve. Another thread keeps them current.
        totals: What the worker has committed, for its log and the command's output.
        lacking: The outputs whose topics could not be made, and that are only archived.
        has_decided_topic: Whether the topic `decided` exists, and so is read.
        from_backup: Whether an archive that is behind its checkpoint is to be filled again.
    """

    config: Config
    cluster: Cluster
    archive_uri: str
    active_models: ActiveModels
    totals: Totals
    metrics: Metrics
    avro_outputs: AvroOutputs
    heartbeats: Heartbeats
    lacking: tuple[Output, ...] = ()
    has_decided_topic: bool = True
    from_backup: bool = False

    @property
    def input_topics(self) -> list[str]:
        """All the topics that the worker reads."""
        decided = [self.config.topic_names.decided] if self.has_decided_topic else []
        return [*self.config.input_topics, *decided]
