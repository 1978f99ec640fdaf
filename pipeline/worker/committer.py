"""The exactly-once commit of a shard, which runs while the next window is being scored."""

import asyncio
import logging
from asyncio import to_thread
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ...streams.errors import DeftstreamError, Interrupted, StorageError, StoreUnavailableError
from ...streams.kafka.transactions import TransactionalProducer
from ..archive.archive import Archive, StagedCommit
from ..runtime.codecs import encoder_for
from ..runtime.pending_commit import PendingCommit
from .compactor import Compactor
from .context import WorkerContext
from .outputs import output_messages

log = logging.getLogger(__name__)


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
        self._topics, self._has_case_topic = config.topic_names, context.has_case_topic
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
                    published, self._topics, self._encoder, self._avro, cases=self._has_case_topic
                )
                offsets = commit.progress.offsets
                await self._producer.commit(messages, offsets, checkpoint, self._packing)
            self.checkpoint = checkpoint

            await to_thread(self.archive.publish, commit)
        self.compactor.on_commit(commit)
        self._totals.add(pending)
        self._metrics.record_commit(commit.shard, pending)
