"""One graph's way from polls to commits, and back from any failure to its last commit."""

import logging
import time
from asyncio import to_thread
from collections.abc import Callable
from dataclasses import dataclass, replace

from ...streams.kafka.cluster import Cluster
from ...streams.kafka.transactions import Transactor
from ...streams.records import Rejected
from ...streams.windows.intake import Intake, Offsets, Poll, Progress
from ..archive.archive import Archive
from ..archive.commit import Commit
from ..archive.journal import Journal
from ..config.config import Config
from ..engine import Outcome
from ..model import Model
from .outputs import outputs, refuse_conflicts
from .position import Position, find_position

log = logging.getLogger(__name__)

# A closed window is committed at once. Other work waits this long for one to share it with.
_REJECTS_WAIT_S = 2
_OPEN_ROWS_WAIT_S = 60


@dataclass(slots=True)
class Totals:
    """What this worker has committed, and how many edges were `waiting` in open windows."""

    windows: int = 0
    scores: int = 0
    alerts: int = 0
    late: int = 0
    duplicates: int = 0
    rejected: int = 0
    waiting: int = 0


class Shard:
    """The Faust app's `Processor`. `on_settled` is called whenever there is nothing left to do."""

    def __init__(
        self,
        config: Config,
        cluster: Cluster,
        archive_uri: str,
        model: Model,
        start_ms: float | None = None,
        on_settled: Callable[[], None] = lambda: None,
    ) -> None:
        self.totals, self._warned_of_hold = Totals(), False
        self._config, self._cluster, self._archive_uri, self._model = (
            config,
            cluster,
            archive_uri,
            model,
        )
        self._topics, self._encoder = config.topic_names, config.encoder
        self._start_ms, self._on_settled = start_ms, on_settled
        self._transactor = Transactor(
            cluster, config.stream.name, self._topics.checkpoints, shard=0
        )

    async def recover(self) -> Offsets:
        checkpoint = await self._transactor.take_over()
        if await to_thread(self._restore, checkpoint):
            await self._commit()  # so that a crash cannot move where the stream began
        self._start_ms = None  # it accepts one gap, not every later one
        return self._intake.progress.offsets

    async def process(self, poll: Poll) -> None:
        await to_thread(self._score, poll)
        waited_s = time.monotonic() - self._committed_s
        if self._outcomes or waited_s >= (_REJECTS_WAIT_S if self._rejected else _OPEN_ROWS_WAIT_S):
            await self.flush()
        if self._intake.stalled(poll) and not self._warned_of_hold:
            self._warned_of_hold = True
            log.warning(
                "Edges wait behind a watermark with `hold`, such as a replay leaves if it is cut "
                "short. Finish the replay, or send a watermark without `hold` to every partition."
            )
        if self._intake.settled(poll):
            self._on_settled()

    async def flush(self) -> None:
        if self._outcomes or self._intake.progress.offsets != self._committed:
            await self._commit()

    async def close(self) -> None:
        await self._transactor.close()

    async def _commit(self) -> None:
        """Make all that was processed count, exactly once.

        1. Write the files, under names that no reader knows and no other writer uses.
        2. In one Kafka transaction, send the outputs, the offsets and the checkpoint that names
           those files. This alone decides whether the commit happened.
        3. Write the manifest that shows the files to readers. If this is cut short, recovery
           does it from the checkpoint.
        """
        outcomes, rejected, progress = self._outcomes, self._rejected, self._intake.progress
        commit = await to_thread(
            self._journal.stage, outcomes, rejected, progress, self._intake.windower
        )

        messages = await to_thread(outputs, outcomes, rejected, self._topics, self._encoder)
        await self._transactor.commit(messages, progress.offsets, commit.encode())

        await to_thread(self._archive.publish, commit)
        self._count(outcomes, rejected)
        self._begin(progress.offsets)

    def _restore(self, checkpoint: bytes | None) -> bool:
        """Drop all memory for that of the last commit. Return whether the offsets are new."""
        config, inputs = self._config, list(self._topics.inputs.values())
        self._archive = Archive(self._archive_uri, config.axis)
        last = (
            Commit.decode(checkpoint, f"The checkpoint in {self._topics.checkpoints}")
            if checkpoint
            else None
        )
        position = find_position(last, self._archive, self._cluster, inputs, self._start_ms)
        commit = position.commit

        progress = (
            replace(commit.progress, offsets=position.offsets)
            if commit
            else Progress(position.offsets)
        )
        self._intake = Intake(config.intake, progress, time.monotonic())
        self._journal = Journal(self._archive, config, self._model, position.topic_ids)
        if commit:
            self._journal.resume(commit, self._intake.windower)
        self._begin(position.offsets)
        since = f"commit {commit.sequence}" if commit else "the start"
        log.info(
            "Scoring %s with model %s, from %s", self._topics.edges, self._model.version, since
        )
        return last is None or position != Position(last, last.progress.offsets, last.topic_ids)

    def _begin(self, committed: Offsets) -> None:
        self._outcomes: list[Outcome] = []
        self._rejected: list[Rejected] = []
        self._committed, self._committed_s = committed, time.monotonic()
        self.totals.waiting = len(self._intake.windower.open_rows("edges"))

    def _score(self, poll: Poll) -> None:
        windows, rejected = self._intake.take(poll)
        self._rejected += rejected
        for window in windows:
            self._outcomes.append(outcome := self._journal.engine.step(window))
            self._rejected += refuse_conflicts(
                outcome.seen.conflicts, self._topics.edges, self._encoder
            )

    def _count(self, outcomes: list[Outcome], rejected: list[Rejected]) -> None:
        totals, summaries = self.totals, [each.summary for each in outcomes if each.summary]
        totals.windows += len(summaries)
        totals.rejected += len(rejected)
        for name in ("scores", "alerts", "late", "duplicates"):
            setattr(totals, name, getattr(totals, name) + sum(getattr(s, name) for s in summaries))
        if summaries:
            log.info(
                "Committed up to window %d: %s scores and %s alerts so far",
                summaries[-1].window,
                f"{totals.scores:,}",
                f"{totals.alerts:,}",
            )
        if rejected:
            log.warning(
                "Records rejected: %d, the first as %s: %s",
                len(rejected),
                rejected[0].reason,
                rejected[0].detail,
            )
