"""A shard's commits, each of which is made while the next window is being scored."""

import asyncio
import logging
from asyncio import to_thread
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ...streams.errors import DeftstreamError, Interrupted, StorageError
from ...streams.kafka.transactions import TransactionalProducer
from ..archive.archive import Archive, StagedCommit
from ..runtime.codecs import encoder_for
from ..runtime.pending_commit import PendingCommit
from .context import WorkerContext
from .outputs import outputs

log = logging.getLogger(__name__)


class Committer:
    """One commit is under way at a time. Its error is raised by the next call that looks at it."""

    def __init__(self, setup: WorkerContext, archive: Archive) -> None:
        config = setup.config
        self._archive, self._totals, self._metrics = archive, setup.totals, setup.metrics
        self._topics, self._encoder = config.topic_names, encoder_for(config)
        self._transactor = TransactionalProducer(
            setup.cluster, config.stream.name, self._topics.checkpoints, archive.shard
        )
        self.checkpoint: bytes | None = None
        self._under_way: asyncio.Task[None] | None = None

    async def fence(self) -> None:
        self.checkpoint = await self._transactor.take_over()

    def busy(self) -> bool:
        if (task := self._under_way) and task.done():
            self._under_way = None
            task.result()
        return self._under_way is not None

    def begin(self, draft: StagedCommit, work: PendingCommit) -> None:
        assert not self.busy(), "wait comes first"
        self._under_way = asyncio.create_task(self._commit(draft, work))

    async def wait(self) -> None:
        if task := self._under_way:
            self._under_way = None
            await task

    async def close(self) -> None:
        try:
            await self.wait()
        except DeftstreamError as error:  # whoever goes on starts from the last that was made
            log.warning("%s", error)
        finally:
            await self._transactor.close()

    async def _commit(self, draft: StagedCommit, work: PendingCommit) -> None:
        """Make some work count, exactly once.

        1. Write the files, under names that no reader knows and no other writer uses.
        2. In one Kafka transaction, send the outputs, the offsets and the checkpoint that names
           those files. This alone decides whether the commit happened.
        3. Write the manifest that shows the files to readers. If this is cut short, recovery
           does it from the checkpoint.
        """
        commit, checkpoint = draft.commit, draft.commit.encode()
        async with self.unless_superseded():
            with self._metrics.timing("archive"):
                await to_thread(self._archive.stage, draft)

            with self._metrics.timing("transaction"):
                parts = outputs(work, self._topics, self._encoder)
                await self._transactor.commit(parts, commit.progress.offsets, checkpoint)
            self.checkpoint = checkpoint

            await to_thread(self._archive.publish, commit)
        self._totals.add(work)
        self._metrics.note_commit(
            commit.shard, work.closed, work.summaries, work.rejected, len(work.gaps)
        )

    @asynccontextmanager
    async def unless_superseded(self) -> AsyncIterator[None]:
        """A worker that wakes from a freeze finds its files gone, and nothing is wrong."""
        try:
            yield
        except StorageError as error:
            if await self._transactor.checkpoint() != self.checkpoint:
                raise Interrupted("Another worker has taken over.") from error
            raise
