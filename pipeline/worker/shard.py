"""One graph's way from polls to commits, and back from any failure to its last commit."""

import logging
import time
from asyncio import to_thread
from contextlib import nullcontext

import pyarrow as pa
from msgspec.structs import replace

from ...streams.windowing.backfill_boundary import BackfillBoundary
from ...streams.windowing.intake import Intake, Progress
from ...streams.windowing.polls import Offsets, Poll
from ...streams.windowing.spec import NEVER
from ...streams.windowing.windower import Window
from ..archive.archive import Archive
from ..archive.commit import Commit
from ..archive.reading import require_same_stream
from ..runtime.checkpointing import CheckpointedEngine
from ..runtime.codecs import encoder_for, intake_config
from ..runtime.pending_commit import Gap, PendingCommit
from ..scoring.active_models import ServedModel
from ..scoring.preview import preview
from .committer import Committer
from .context import WorkerContext
from .model_warmer import ModelWarmer
from .position import Inputs, last_commit, next_offsets
from .tuning import give_back_memory

log = logging.getLogger(__name__)

# A closed window is committed at once. Other work waits this long for one to share it with.
_REJECTS_WAIT_S = 2
_OPEN_ROWS_WAIT_S = 60
# A window of so many edges is scored only once the last one's memory has been given back.
_LARGE_WINDOW = 200_000


class Shard:
    """`fence`, then `recover`, then polls. After any error it is closed, and never used again."""

    def __init__(self, setup: WorkerContext, number: int) -> None:
        config = self._config = setup.config
        self._setup, self._topics, self._encoder = setup, config.topic_names, encoder_for(config)
        self._archive = Archive(setup.archive_uri, config.axis, number)
        self._committer = Committer(setup, self._archive)
        self._checkpointed = CheckpointedEngine(self._archive, config, None)
        self._work = PendingCommit()
        self._champion, self._challenger = ModelWarmer(alerts=True), ModelWarmer(alerts=False)

    async def fence(self) -> None:
        """Shut out the last owner. Only then can the topics' ends be compared with its offsets."""
        await self._committer.fence()

    async def recover(self, inputs: Inputs, partitions: dict[str, list[int]]) -> Offsets:
        async with self._committer.unless_superseded():
            moved = await to_thread(self._restore, inputs, partitions)
        if moved:
            await self._commit()  # so that a crash cannot move where the stream began
        return self.intake.progress.offsets

    def settled(self, poll: Poll) -> bool:
        checkpointed, models = self._checkpointed, (self._champion, self._challenger)
        busy = (
            checkpointed.has_backlog
            or checkpointed.snapshots.writer
            or any(each.busy for each in models)
        )
        return not busy and not self._committer.busy() and self.intake.settled(poll)

    async def process(self, poll: Poll) -> None:
        self._committer.busy()  # which raises, if the last commit has failed
        await self._follow_active_models()
        if self.intake.needs_spilled_rows:
            await self._committer.wait()
            async with self._committer.unless_superseded():
                await to_thread(self._checkpointed.unspill, self.intake.windower)
        if windows := await to_thread(self._take, poll):
            if any(len(window.edges) >= _LARGE_WINDOW for window in windows):
                await self._committer.wait()
                give_back_memory()
            await to_thread(self._score, windows)
        work, saving = self._work, self._checkpointed.snapshots.writer
        waited_s = time.monotonic() - self._drafted_s
        overdue = waited_s >= (_REJECTS_WAIT_S if work.rejected or work.gaps else _OPEN_ROWS_WAIT_S)
        if (
            work.results
            or self.intake.windower.must_spill
            or (saving and saving.ready)
            or (overdue and self._has_news())
        ):
            await self._begin_commit()
        self._report()

    def preview(self) -> pa.Table | None:
        """Early scores for the edges that have been read since the last call, if any."""
        engine, offsets = (
            self._checkpointed.engine,
            self.intake.progress.offsets[self._topics.edges],
        )
        previous, self._previewed = self._previewed, offsets
        if previous == offsets or engine.champion is None:
            return None
        return preview(engine, self.intake.windower.peek(), previous)

    async def flush(self) -> None:
        if self._has_news():
            await self._begin_commit()
        await self._committer.wait()

    async def close(self) -> None:
        if self._checkpointed.snapshots.writer:
            self._checkpointed.snapshots.writer.abandon()
        await self._committer.close()

    def _report(self) -> None:
        engine, watermark = self._checkpointed.engine, self.intake.watermark
        unit = self._config.axis.second
        self._setup.metrics.note_shard(
            engine.shard,
            watermark=None if watermark == NEVER else watermark / unit,
            open_edges=self.intake.windower.count("edges"),
            history=engine.history.size,
            champion=self._checkpointed.champion and self._checkpointed.champion.model.version,
            challenger=engine.challenger and engine.challenger.model.version,
        )

    def _has_news(self) -> bool:
        return self._work != PendingCommit() or self.intake.progress.offsets != self._drafted

    async def _follow_active_models(self) -> None:
        """Every closed window has been drafted by now, so no commit can have two models."""
        checkpointed, engine, active_models = (
            self._checkpointed,
            self._checkpointed.engine,
            self._setup.active_models,
        )
        champion, challenger = active_models.champion, active_models.challenger
        for model in filter(None, (champion, challenger)):
            if not checkpointed.is_prepared_for(model):
                await self._committer.wait()
                async with self._committer.unless_superseded():
                    await to_thread(checkpointed.prepare_for, model)
        checkpointed.serve(self._champion.choose(checkpointed.champion, champion, engine))
        if checkpointed.champion and checkpointed.champion_changed:
            await self._commit()
            log.info(
                "Switched shard %d to model %s", engine.shard, checkpointed.champion.model.version
            )
        if checkpointed.has_backlog:
            await self._committer.wait()
            async with self._committer.unless_superseded():
                self._work.backlog = await to_thread(checkpointed.score_backlog)
            await self._commit()

        shadow = self._challenger.choose(engine.challenger, challenger, engine)
        if shadow and shadow is not engine.challenger:
            log.info("Model %s scores shard %d in shadow", shadow.model.version, engine.shard)
        engine.challenger = shadow

    async def _commit(self) -> None:
        await self._begin_commit()
        await self._committer.wait()

    async def _begin_commit(self) -> None:
        await self._committer.wait()
        work, progress = self._work, self.intake.progress
        async with self._committer.unless_superseded():
            draft = await to_thread(
                self._checkpointed.next_commit, work, progress, self.intake.windower
            )
        self._committer.begin(draft, work)
        self._work, self._drafted, self._drafted_s = (
            PendingCommit(),
            progress.offsets,
            time.monotonic(),
        )

    def _restore(self, inputs: Inputs, partitions: dict[str, list[int]]) -> bool:
        """Load the memory of the last commit. Return whether the checkpoint must be renewed."""
        config, archive, model = self._config, self._archive, self._setup.active_models.champion
        place = f"The checkpoint in {self._topics.checkpoints}"
        saved = self._committer.checkpoint
        checkpoint = Commit.decode(saved, place) if saved else None
        commit = last_commit(checkpoint, archive, trust_archive=inputs.start is not None)
        if commit is None:  # a new shard must not appear beside ones that were made otherwise
            for other in filter(None, (each.last() for each in archive.shards()[:1])):
                require_same_stream(other, config)
        offsets, self._work.gaps = next_offsets(commit, inputs, partitions)

        progress = replace(commit.progress, offsets=offsets) if commit else Progress(offsets)
        self.intake = Intake(
            intake_config(config), replace(progress, times={}) if inputs.reread else progress
        )
        self._checkpointed = CheckpointedEngine(
            archive, config, model and ServedModel(model), inputs.ids
        )
        if commit:
            self._checkpointed.resume(commit, self.intake.windower)
        self._drafted, self._drafted_s = offsets, time.monotonic()
        self._previewed = offsets[self._topics.edges]
        if challenger := self._setup.active_models.challenger:
            self._checkpointed.prepare_for(challenger)
            engine = self._checkpointed.engine
            engine.challenger = engine.warmed(challenger, alerts=False)
        what = f"shard {archive.shard} of {self._topics.edges}"
        since = f"commit {commit.sequence}" if commit else "the start"
        if model:
            log.info("Scoring %s with model %s, from %s", what, model.version, since)
        else:
            log.warning("Collecting %s from %s, to be scored once there is a champion", what, since)
        if commit is None or commit != checkpoint:
            return True
        return (offsets, inputs.ids) != (commit.progress.offsets, commit.topic_ids)

    def _take(self, poll: Poll) -> list[Window]:
        work, edges, boundary = self._work, self._topics.edges, self.intake.boundary
        with self._setup.metrics.timing("decode") if poll.batches else nullcontext():
            windows, rejected = self.intake.take(poll)
        # Every shard reads labels and nodes, and only one is to speak of them.
        work.rejected += [r for r in rejected if r.topic == edges or self._archive.shard == 0]
        if (
            boundary
            and not boundary.judged
            and (boundary := self.intake.boundary)
            and boundary.judged
        ):
            work.gaps += self._gaps_at(boundary)
        return windows

    def _score(self, windows: list[Window]) -> None:
        work, edges = self._work, self._topics.edges
        for window in windows:
            work.add(self._checkpointed.engine.step(window), edges, self._encoder)

    def _gaps_at(self, boundary: BackfillBoundary) -> list[Gap]:
        if boundary.first_live is None or not boundary.leaves_gap:
            return []
        end, first = map(self._config.axis.format_one, (boundary.end, boundary.first_live))
        detail = (
            f"The backfill ends at {end}, and the first edge read from {self._topics.edges} is "
            f"dated {first}. Any edges between them are missing from history."
        )
        return [Gap(self._topics.edges, detail)]
