"""The processing loop of one shard: it takes polls, scores closed windows, and commits."""

import logging
import time
from asyncio import to_thread
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, Self, TypeVar

import pyarrow as pa

from ....streams.records import Poll
from ....streams.windowing import NEVER, BackfillBoundary, Window
from ...checkpoints import Gap, PendingCommit
from ...engine import preview
from ...sources import encoder_for
from .allocator import release_free_memory
from .committer import Committer
from .process import WorkerContext
from .restore import RestoredShard, restore_shard
from .resume_point import InputTopics

log = logging.getLogger(__name__)

_T = TypeVar("_T")

# A closed window is committed at once. Other changes wait this long for a window to commit with.
_REJECTS_WAIT_S = 2
_OPEN_ROWS_WAIT_S = 60
# A window of so many edges is scored only once the previous window's memory has been released.
_LARGE_WINDOW = 200_000


class Shard:
    """One graph, from its input partitions to its commits.

    `recover` makes one. After any error it is closed and never used again: the worker recovers a
    new one from the last commit.

    Attributes:
        intake: The shard's offsets, watermarks and open windows.
    """

    def __init__(
        self, context: WorkerContext, committer: Committer, restored: RestoredShard
    ) -> None:
        self.intake = restored.intake
        self._config = context.config
        self._active_models = context.active_models
        self._metrics, self._heartbeats = context.metrics, context.heartbeats
        self._edge_topic = context.config.topic_names.edges
        self._encoder = encoder_for(context.config)
        self._committer = committer
        self._checkpointed = restored.checkpointed
        self._engine = restored.checkpointed.engine
        self._switcher = restored.switcher
        self._pending = PendingCommit(gaps=restored.gaps)
        self._staged_offsets = self.intake.progress.offsets
        self._staged_at_s = time.monotonic()
        self._previewed_offsets = self.intake.edge_offsets

    @classmethod
    async def recover(
        cls,
        context: WorkerContext,
        committer: Committer,
        inputs: InputTopics,
        partitions: dict[str, list[int]],
    ) -> Self:
        """Restore the shard that `committer` has fenced, to read `partitions` of each topic."""
        async with committer.detecting_takeover():
            restored = await to_thread(
                restore_shard, context, committer.archive, committer.checkpoint, inputs, partitions
            )
        shard = cls(context, committer, restored)
        if restored.checkpoint_is_stale:
            try:
                await shard._commit()  # so that a crash cannot move where the stream began
            except BaseException:
                shard.close()
                raise
        return shard

    @property
    def has_champion(self) -> bool:
        """Whether the shard scores its windows. If not, it only collects them."""
        return self._checkpointed.champion is not None

    def is_idle(self, poll: Poll) -> bool:
        """Whether, after `poll`, there is nothing left to read, score, warm or write."""
        busy = (
            self._checkpointed.has_backlog
            or self._checkpointed.snapshots.writer
            or self._switcher.busy
            or self._committer.busy
            or self._committer.compactor.busy
        )
        return not busy and self.intake.settled(poll)

    async def process(self, poll: Poll) -> None:
        """Take in a poll, score the windows that it closes, and begin a commit if one is due."""
        await self._committer.raise_if_failed()
        self._heartbeats.record_poll(
            self._engine.shard, read=poll.count(self._edge_topic), lag=poll.lag(self._edge_topic)
        )
        if (policy := self._active_models.policy).digest != self._engine.scorer.policy.digest:
            await self._after_commit(self._checkpointed.enforce, policy)
        await self._switch_models()
        if self.intake.needs_spilled_rows:
            await self._after_commit(self._checkpointed.unspill, self.intake.windower)
        if windows := await to_thread(self._take, poll):
            if any(len(window.edges) >= _LARGE_WINDOW for window in windows):
                await self._committer.wait()
                release_free_memory()
            await to_thread(self._score, windows)
        if self._commit_is_due():
            await self._begin_commit()
        self._committer.compactor.start_if_due()
        self._update_gauges()

    def preview(self) -> pa.Table | None:
        """Early scores for the edges that have been read since the last call, if any."""
        previous = self._previewed_offsets
        self._previewed_offsets = self.intake.edge_offsets
        if previous == self._previewed_offsets or self._engine.champion is None:
            return None
        return preview(self._engine, self.intake.windower.peek(), previous)

    async def flush(self) -> None:
        """Commit all that has been read, open windows included, and wait for the commit."""
        if self._has_changes():
            await self._begin_commit()
        await self._committer.wait()

    def close(self) -> None:
        """Stop writing any snapshot. The committer's owner closes the committer."""
        if writer := self._checkpointed.snapshots.writer:
            writer.abandon()

    async def _switch_models(self) -> None:
        """Every closed window has been staged by now, so no commit can have two champions."""
        if self._switcher.refresh():
            await self._after_commit(self._switcher.prepare)
        if champion := self._switcher.switch_champion():
            await self._commit()
            log.info("Switched shard %d to model %s", self._engine.shard, champion.version)
        if self._checkpointed.has_backlog:
            self._pending.backlog = await self._after_commit(self._checkpointed.score_backlog)
            await self._commit()
        self._switcher.switch_challenger()

    def _take(self, poll: Poll) -> list[Window]:
        """Decode and window a poll. Return the windows that have closed."""
        before = self.intake.boundary
        with self._metrics.timing("decode") if poll.batches else nullcontext():
            windows, rejected = self.intake.take(poll)
        # Every shard reads labels and nodes, so only shard 0 reports the bad ones.
        own = self._edge_topic, self._config.topic_names.decided
        self._pending.rejected += [
            each for each in rejected if each.topic in own or self._engine.shard == 0
        ]
        after = self.intake.boundary
        if before and after and after.checked and not before.checked:
            self._pending.gaps += self._gaps_at(after)
        return windows

    def _gaps_at(self, boundary: BackfillBoundary) -> list[Gap]:
        if boundary.first_live is None or not boundary.leaves_gap:
            return []
        end, first = map(self._config.axis.format_one, (boundary.end, boundary.first_live))
        detail = (
            f"The backfill ends at {end}, and the first edge read from {self._edge_topic} is "
            f"dated {first}. Any edges between them are missing from history."
        )
        return [Gap(self._edge_topic, detail)]

    def _score(self, windows: list[Window]) -> None:
        """Score each window while the alerts of the one before it are gathered into cases."""
        pending, gatherer, gathering = self._pending, self._checkpointed.gatherer, []
        with ThreadPoolExecutor(1, "cases") as beside:
            for window in windows:
                if pending.results:
                    gathering.append(beside.submit(pending.gather_cases, gatherer))
                result = self._engine.step(window)
                pending.add(result, self._edge_topic, self._encoder)
                if result.challenger_failure:
                    self._switcher.drop(result.challenger_failure, "challenger")
        for each in gathering:
            each.result()  # raises its error

    def _commit_is_due(self) -> bool:
        pending = self._pending
        writer = self._checkpointed.snapshots.writer
        if pending.results or self.intake.windower.must_spill or (writer and writer.ready):
            return True
        wait_s = _REJECTS_WAIT_S if pending.rejected or pending.gaps else _OPEN_ROWS_WAIT_S
        return time.monotonic() - self._staged_at_s >= wait_s and self._has_changes()

    def _has_changes(self) -> bool:
        has_read = self.intake.progress.offsets != self._staged_offsets
        return has_read or self._pending != PendingCommit()

    async def _commit(self) -> None:
        await self._begin_commit()
        await self._committer.wait()

    async def _begin_commit(self) -> None:
        progress = self.intake.progress
        staged = await self._after_commit(
            self._checkpointed.next_commit, self._pending, progress, self.intake.windower
        )
        self._committer.begin(staged, self._pending)
        self._pending = PendingCommit()
        self._staged_offsets = progress.offsets
        self._staged_at_s = time.monotonic()

    async def _after_commit(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """Wait for the commit in flight, then run a function that uses the archive in a thread."""
        await self._committer.wait()
        async with self._committer.detecting_takeover():
            return await to_thread(function, *arguments)

    def _update_gauges(self) -> None:
        models = self._checkpointed.champion, self._engine.challenger
        champion, challenger = (each and each.model.version for each in models)
        self._heartbeats.record_models(self._engine.shard, champion, challenger)
        watermark = self.intake.watermark
        self._metrics.record_shard(
            self._engine.shard,
            watermark=None if watermark == NEVER else watermark / self._config.axis.second,
            open_edges=self.intake.windower.count("edges"),
            history=self._engine.history.size,
            champion=champion,
            challenger=challenger,
        )
