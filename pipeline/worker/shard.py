"""One graph's way from polls to commits, and back from any failure to its last commit."""

import logging
import time
from asyncio import to_thread
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from ...streams.errors import Interrupted, StorageError
from ...streams.kafka.cluster import Cluster
from ...streams.kafka.transactions import Transactor
from ...streams.windows.intake import Intake, Progress
from ...streams.windows.polls import Offsets, Poll
from ...streams.windows.seam import Seam
from ..archive.archive import Archive
from ..archive.commit import Commit
from ..archive.journal import Journal
from ..archive.reading import require_same_stream
from ..archive.work import Gap, Work
from ..config.config import Config
from ..serving import Lineup, Serving
from .outputs import outputs, refuse_conflicts
from .position import Inputs, last_commit, next_offsets
from .totals import Totals
from .understudy import Understudy

log = logging.getLogger(__name__)

# A closed window is committed at once. Other work waits this long for one to share it with.
_REJECTS_WAIT_S = 2
_OPEN_ROWS_WAIT_S = 60


@dataclass(frozen=True, slots=True)
class Setup:
    """What the shards of a worker share."""

    config: Config
    cluster: Cluster
    archive_uri: str
    lineup: Lineup
    totals: Totals


class Shard:
    """`fence`, then `recover`, then polls. After any error it is closed, and never used again."""

    def __init__(self, setup: Setup, number: int) -> None:
        config = self._config = setup.config
        self._setup, self._topics, self._encoder = setup, config.topic_names, config.encoder
        self._archive = Archive(setup.archive_uri, config.axis, number)
        self._transactor = Transactor(
            setup.cluster, config.stream.name, self._topics.checkpoints, number
        )
        self._work = Work()
        self._champion, self._challenger = Understudy(alerts=True), Understudy(alerts=False)

    async def fence(self) -> None:
        """Shut out the last owner. Only then can the topics' ends be compared with its offsets."""
        self._checkpoint = await self._transactor.take_over()

    async def recover(self, inputs: Inputs, partitions: dict[str, list[int]]) -> Offsets:
        async with self._unless_superseded():
            moved = await to_thread(self._restore, inputs, partitions)
        if moved:
            await self._commit()  # so that a crash cannot move where the stream began
        return self.intake.progress.offsets

    def settled(self, poll: Poll) -> bool:
        busy = self._journal.in_arrears or self._champion.busy or self._challenger.busy
        return not busy and self.intake.settled(poll)

    async def process(self, poll: Poll) -> None:
        await self._follow_lineup()
        await to_thread(self._score, poll)
        work, waited_s = self._work, time.monotonic() - self._committed_s
        if work.outcomes or waited_s >= (
            _REJECTS_WAIT_S if work.rejected or work.gaps else _OPEN_ROWS_WAIT_S
        ):
            await self.flush()

    async def flush(self) -> None:
        if self._work != Work() or self.intake.progress.offsets != self._committed:
            await self._commit()

    async def close(self) -> None:
        await self._transactor.close()

    async def _follow_lineup(self) -> None:
        """Every closed window has been committed by now, so no window can meet two models."""
        journal, engine, lineup = self._journal, self._journal.engine, self._setup.lineup
        journal.serve(self._champion.choose(journal.champion, lineup.champion, engine.recent))
        if journal.champion and journal.switched:
            await self._commit()
            log.info("Switched shard %d to model %s", engine.shard, journal.champion.model.version)
        if journal.in_arrears:
            async with self._unless_superseded():
                self._work.arrears = await to_thread(journal.score_arrears)
            await self._commit()

        shadow = self._challenger.choose(engine.shadow, lineup.challenger, engine.recent)
        if shadow and shadow is not engine.shadow:
            log.info("Model %s scores shard %d in shadow", shadow.model.version, engine.shard)
        engine.shadow = shadow

    async def _commit(self) -> None:
        """Make all that was processed count, exactly once.

        1. Write the files, under names that no reader knows and no other writer uses.
        2. In one Kafka transaction, send the outputs, the offsets and the checkpoint that names
           those files. This alone decides whether the commit happened.
        3. Write the manifest that shows the files to readers. If this is cut short, recovery
           does it from the checkpoint.
        """
        work, progress = self._work, self.intake.progress
        async with self._unless_superseded():
            commit = await to_thread(self._journal.stage, work, progress, self.intake.windower)

            messages = await to_thread(outputs, work, self._topics, self._encoder)
            await self._transactor.commit(messages, progress.offsets, checkpoint := commit.encode())
            self._checkpoint = checkpoint

            await to_thread(self._archive.publish, commit)
        self._setup.totals.add(work)
        self._work, self._committed, self._committed_s = Work(), progress.offsets, time.monotonic()

    @asynccontextmanager
    async def _unless_superseded(self) -> AsyncIterator[None]:
        """A worker that wakes from a freeze finds its files gone, and nothing is wrong."""
        try:
            yield
        except StorageError as error:
            if await self._transactor.checkpoint() != self._checkpoint:
                raise Interrupted("Another worker has taken over.") from error
            raise

    def _restore(self, inputs: Inputs, partitions: dict[str, list[int]]) -> bool:
        """Load the memory of the last commit. Return whether the checkpoint must be renewed."""
        config, archive, model = self._config, self._archive, self._setup.lineup.champion
        place = f"The checkpoint in {self._topics.checkpoints}"
        checkpoint = Commit.decode(self._checkpoint, place) if self._checkpoint else None
        commit = last_commit(checkpoint, archive, trust_archive=inputs.start is not None)
        if commit is None:  # a new shard must not appear beside ones that were made otherwise
            for other in filter(None, (each.last() for each in archive.shards()[:1])):
                require_same_stream(other, config)
        offsets, self._work.gaps = next_offsets(commit, inputs, partitions)

        progress = replace(commit.progress, offsets=offsets) if commit else Progress(offsets)
        self.intake = Intake(
            config.intake, replace(progress, times={}) if inputs.reread else progress
        )
        self._journal = Journal(archive, config, model and Serving(model), inputs.ids)
        if commit:
            self._journal.resume(commit, self.intake.windower)
        self._committed, self._committed_s = offsets, time.monotonic()
        if challenger := self._setup.lineup.challenger:
            engine = self._journal.engine
            engine.shadow = Serving(challenger, alerts=False).warm(engine.recent)
        what = f"shard {archive.shard} of {self._topics.edges}"
        since = f"commit {commit.sequence}" if commit else "the start"
        if model:
            log.info("Scoring %s with model %s, from %s", what, model.version, since)
        else:
            log.warning("Collecting %s from %s, to be scored once there is a champion", what, since)
        if commit is None or commit != checkpoint:
            return True
        return (offsets, inputs.ids) != (commit.progress.offsets, commit.topic_ids)

    def _score(self, poll: Poll) -> None:
        work, edges, seam = self._work, self._topics.edges, self.intake.seam
        windows, rejected = self.intake.take(poll)
        # Every shard reads labels and nodes, and only one is to speak of them.
        work.rejected += [r for r in rejected if r.topic == edges or self._archive.shard == 0]
        if seam and not seam.judged and (seam := self.intake.seam) and seam.judged:
            work.gaps += self._gaps_at(seam)
        for window in windows:
            work.outcomes.append(outcome := self._journal.engine.step(window))
            work.rejected += refuse_conflicts(outcome.seen.conflicts, edges, self._encoder)

    def _gaps_at(self, seam: Seam) -> list[Gap]:
        if seam.first_live is None or not seam.leaves_gap:
            return []
        end, first = map(self._encoder.time, (seam.end, seam.first_live))
        detail = (
            f"The backfill ends at {end}, and the first edge read from {self._topics.edges} is "
            f"dated {first}. Any edges between them are missing from history."
        )
        return [Gap(self._topics.edges, detail)]
