"""The exactly-once commit of a shard, which runs while the next window is being scored.

It also starts the thread that compacts the shard's archive.
"""

import asyncio
import logging
import time
from asyncio import to_thread
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from threading import Event

from ....streams.errors import DeftstreamError, Interrupted, StorageError, StoreUnavailableError
from ....streams.kafka import TransactionalProducer
from ...archive import Archive, Commit, StagedCommit
from ...checkpoints import PendingCommit, compact, is_due_after
from ...sources import encoder_for
from .outputs import output_messages
from .process import WorkerContext

log = logging.getLogger(__name__)

_DEFERRED_S, _FAILED_S = 5, 600
# While commits come this often, a merge rests for twice as long as it has worked. Otherwise it
# would take a core for seconds, and windows would queue up.
_BUSY_STREAM_S, _REST_PER_WORK = 2, 2


class Compactor:
    """Runs `compact` after a recovery and whenever it is due. Its failures stop no scoring."""

    def __init__(self, archive: Archive) -> None:
        # A reader of its own, whose reads leave the shard's cache alone.
        self._archive = archive.for_shard(archive.shard)
        self._stop, self._is_due, self._not_before_s = Event(), True, 0.0
        self._busy_until_s = self._rested_s = 0.0
        self._running: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return self._running is not None and not self._running.done()

    def on_commit(self, commit: Commit) -> None:
        self._is_due |= is_due_after(commit)
        self._busy_until_s = time.monotonic() + _BUSY_STREAM_S

    def start_if_due(self) -> None:
        if self._is_due and not self.busy and time.monotonic() >= self._not_before_s:
            if self._running:
                self._running.result()  # raises what was no fault of the storage
            self._is_due, self._running = False, asyncio.create_task(self._run())

    async def close(self) -> None:
        """Abandon any merge, and wait until nothing more is written."""
        self._stop.set()
        if self._running:
            await self._running

    async def _run(self) -> None:
        try:
            self._rested_s = time.monotonic()
            if await asyncio.to_thread(compact, self._archive, self._rest):
                return
            pause_s = _DEFERRED_S
        except StorageError as error:
            log.warning("Compaction pauses for %d minutes. %s", _FAILED_S // 60, error)
            pause_s = _FAILED_S
        self._is_due, self._not_before_s = True, time.monotonic() + pause_s

    def _rest(self) -> bool:
        """Give way to scoring between two steps of a merge, and return whether to abandon it."""
        now_s = time.monotonic()
        self._stop.wait(min(_REST_PER_WORK * (now_s - self._rested_s), self._busy_until_s - now_s))
        self._rested_s = time.monotonic()
        return self._stop.is_set()


class Committer:
    """The writer of one shard's commits, to the archive and to Kafka.

    One commit is in flight at a time. Its error is raised by `wait` or by `raise_if_failed`.

    Attributes:
        archive: The shard's part of the archive.
        compactor: Merges that archive's older commits.
        checkpoint: The shard's last checkpoint in Kafka, if any. It is known after `fence`.
    """

    def __init__(self, context: WorkerContext, shard: int) -> None:
        config = context.config
        self.archive = Archive(context.archive_uri, config.axis, shard)
        self.compactor = Compactor(self.archive)
        self.checkpoint: bytes | None = None
        self._totals = context.totals
        self._metrics, self._packing = context.metrics, config.kafka.output_packing
        self._topics, self._lacking = config.topic_names, context.lacking
        self._encoder, self._avro = encoder_for(config), context.avro_outputs
        self._producer = TransactionalProducer(
            context.cluster, config.stream.name, self._topics.checkpoints, shard
        )
        self._in_flight: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        """Whether a commit has begun and is not yet known to have succeeded."""
        return self._in_flight is not None

    async def fence(self) -> None:
        """Shut out the shard's previous owner, and read the checkpoint that it left."""
        self.checkpoint = await self._producer.take_over()

    def begin(self, staged: StagedCommit, pending: PendingCommit) -> None:
        """Start a commit in the background. The previous commit must have been waited for."""
        assert not self.busy
        self._in_flight = asyncio.create_task(self._commit(staged, pending))

    async def wait(self) -> None:
        """Wait for the commit in flight, if there is one, and raise its error."""
        if task := self._in_flight:
            self._in_flight = None
            await task

    async def raise_if_failed(self) -> None:
        """Take the result of a commit that has ended, without waiting for one that has not."""
        if self._in_flight and self._in_flight.done():
            await self.wait()

    async def close(self) -> None:
        try:
            await self.wait()
        except DeftstreamError as error:  # the next owner starts from the last successful commit
            log.warning("%s", error)
        finally:
            await asyncio.gather(self._producer.close(), self.compactor.close())

    @asynccontextmanager
    async def detecting_takeover(self) -> AsyncIterator[None]:
        """Turn a storage error into `Interrupted` if another worker has committed meanwhile.

        A worker that wakes from a freeze may find that the new owner has deleted its files.
        """
        try:
            yield
        except StoreUnavailableError:
            raise
        except StorageError as error:
            if await self._producer.checkpoint() != self.checkpoint:
                raise Interrupted("Another worker has taken over.") from error
            raise

    async def _commit(self, staged: StagedCommit, pending: PendingCommit) -> None:
        """Make the pending results durable and visible, exactly once.

        1. Write the files, under names that no reader knows and no other writer uses.
        2. In one Kafka transaction, send the outputs, the offsets and the checkpoint that names
           those files. This alone decides whether the commit happened.
        3. Write the manifest that shows the files to readers. If this is cut short, recovery
           does it from the checkpoint.
        """
        commit = staged.commit
        checkpoint = commit.encode()
        async with self.detecting_takeover():
            with self._metrics.timing("archive"):
                await to_thread(self.archive.stage, staged)

            with self._metrics.timing("transaction"):
                published = pending.unpublished(commit)
                messages = output_messages(
                    published, self._topics, self._encoder, self._avro, self._lacking
                )
                offsets = commit.progress.offsets
                await self._producer.commit(messages, offsets, checkpoint, self._packing)
            self.checkpoint = checkpoint

            await to_thread(self.archive.publish, commit)
        self.compactor.on_commit(commit)
        self._totals.add(pending)
        self._metrics.record_commit(commit.shard, pending)
