"""Feeds a worker's one Kafka consumer to the shards that the group has assigned to it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from ...streams.errors import Interrupted, SchemaRegistryError, StorageError, StoreUnavailableError
from ...streams.kafka.driver import TopicPartition
from ...streams.waiting import Interval, Outage
from ...streams.windowing.polls import Offsets, Poll, earliest_of
from ..erasure.files import is_due
from .committer import Committer
from .context import WorkerContext
from .mapping_monitor import MappingMonitor
from .previews import PreviewPublisher
from .resume_point import InputTopics, StartPosition
from .shard import Shard

log = logging.getLogger(__name__)

_T = TypeVar("_T")

_RETRY_S = 1
_ERASURES_EVERY_S = 2


class ShardProcessor:
    """The Faust app's `Processor`: it recovers the assigned shards, and gives each its polls.

    Args:
        start: Where to start reading if there is no committed offset.
        stop: Set when the worker is to stop.
        until_idle: Whether to set `stop` after a poll that leaves nothing to do.
    """

    def __init__(
        self,
        context: WorkerContext,
        start: StartPosition | None,
        stop: asyncio.Event,
        *,
        until_idle: bool,
    ) -> None:
        self._context = context
        self._start = start
        self._stop, self._until_idle = stop, until_idle
        self._topics = context.config.topic_names
        self._metrics = context.metrics
        self._shards: list[Shard] = []
        self._committers: list[Committer] = []
        every_s = context.config.preview_every_s
        self._previews = None if every_s is None else PreviewPublisher(context, every_s)
        self._warned_of_hold = False
        self._erasure_check = Interval(_ERASURES_EVERY_S)
        self._erase_after: Offsets | None = None  # the ends to read before a due erasure
        self._mapping_monitor = MappingMonitor(context.config, context.metrics)

    async def recover(self, assigned: Collection[TopicPartition]) -> Offsets:
        self._metrics.recoveries.inc()
        await self._with_registry(partial(asyncio.to_thread, self._context.avro_outputs.register))

        async def attempt() -> Offsets:
            with self._outlasting_the_store(), self._metrics.health.step("recovering"):
                return await self._recover(assigned)

        return await self._with_registry(attempt)

    async def process(self, poll: Poll) -> list[TopicPartition]:
        self._metrics.record_poll(poll)
        phase = "scoring" if all(shard.has_champion for shard in self._shards) else "collecting"

        async def attempt() -> list[TopicPartition]:
            with self._outlasting_the_store(), self._metrics.health.step(phase):
                return await self._process(poll)

        return await self._with_registry(attempt)

    async def flush(self) -> None:
        with suppress(SchemaRegistryError):
            self._mapping_monitor.check()
        with self._outlasting_the_store():
            for shard in self._shards:
                await shard.flush()

    async def stand_by(self) -> None:
        log.info("Standing by: other workers hold all of %s", self._topics.edges)
        with self._metrics.health.step("standby"):
            await self.close()
        self._metrics.record_assignment(())
        self._context.heartbeats.assign([])

    async def close(self) -> None:
        """Drop every shard, once its commit in flight has ended."""
        for shard in self._shards:
            shard.close()
        producers = [*self._committers, self._previews]
        self._shards = []
        self._committers = []
        await asyncio.gather(*(each.close() for each in producers if each))

    @contextmanager
    def _outlasting_the_store(self) -> Iterator[None]:
        """Turn an outage of the archive's object store into a recovery, which is tried for ever."""
        try:
            yield
        except StoreUnavailableError as error:
            with self._metrics.health.step("waiting"):
                raise Interrupted(f"{error} Waiting for the store.") from error

    async def _with_registry(self, attempt: Callable[[], Awaitable[_T]]) -> _T:
        """Repeat an attempt while the Schema Registry is away, or until the worker stops."""
        outage = Outage(log, SchemaRegistryError, "Waiting for the Schema Registry.")
        while True:
            with outage:
                return await attempt()
            with self._metrics.health.step("waiting"), suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), _RETRY_S)
                raise Interrupted("Stopped while the Schema Registry was away.") from outage.error

    async def _recover(self, assigned: Collection[TopicPartition]) -> Offsets:
        await self.close()
        self._erase_after = None
        cluster = self._context.cluster
        by_shard = self._partitions_by_shard(assigned)
        self._metrics.record_assignment(by_shard)
        self._context.heartbeats.assign(list(by_shard))
        await asyncio.to_thread(cluster.widen, self._topics.checkpoints, max(by_shard) + 1)
        self._committers = [Committer(self._context, shard) for shard in by_shard]
        # Fence first: only then can the topics' ends be compared with the committed offsets.
        for committer in self._committers:
            await committer.fence()

        inputs = await asyncio.to_thread(InputTopics.find, self._context, self._start)
        for topic, existing in inputs.earliest.items():
            assigned_here = {p for t, p in assigned if t == topic}
            sharded = self._context.config.sharded and topic == self._topics.edges
            if not (assigned_here <= set(existing) if sharded else assigned_here == set(existing)):
                raise Interrupted(f"The partitions of {topic} have changed.")
        for committer, partitions in zip(self._committers, by_shard.values(), strict=True):
            self._shards.append(await Shard.recover(self._context, committer, inputs, partitions))
        self._start = None  # `--from` accepts one gap, not every later one
        return earliest_of(*(shard.intake.progress.offsets for shard in self._shards))

    async def _process(self, poll: Poll) -> list[TopicPartition]:
        paused = []
        idle = True
        for shard in self._shards:
            own_poll = poll.after(shard.intake.progress.offsets)
            await shard.process(own_poll)
            paused += shard.intake.paused()
            idle &= shard.is_idle(own_poll)
            if shard.intake.stalled(own_poll) and not self._warned_of_hold:
                self._warned_of_hold = True
                log.warning(
                    "Edges wait behind a watermark with `hold`, such as a replay leaves if it is "
                    "cut short. Finish the replay, or send a watermark without `hold` to every "
                    "partition."
                )
        self._context.totals.waiting = sum(
            shard.intake.windower.count("edges") for shard in self._shards
        )
        self._mapping_monitor.observe(poll)
        if self._previews:
            await self._previews.publish_if_due(self._shards, poll)
        await self._make_way_for_erasure(poll, paused)
        if idle and self._until_idle:
            self._stop.set()
        return paused

    async def _make_way_for_erasure(self, poll: Poll, paused: Collection[TopicPartition]) -> None:
        """Commit all that has been read, and recover, which is when a shard's files are erased.

        What the topics held by then is read first, or it would bring the erased ids back.
        """
        if self._erase_after is None and await self._is_erasure_due():
            self._erase_after = poll.ends
        if self._erase_after is None:
            return
        unread = poll.short_of(self._erase_after)
        if not unread or (unread <= set(paused) and not poll.batches):
            await self.flush()
            raise Interrupted("`forget` has asked for an erasure.")

    async def _is_erasure_due(self) -> bool:
        if not self._erasure_check.is_due():
            return False
        try:
            return await asyncio.to_thread(any, (is_due(each.archive) for each in self._committers))
        except StorageError:  # which the next commit will report, if it lasts
            return False

    def _partitions_by_shard(
        self, assigned: Collection[TopicPartition]
    ) -> dict[int, dict[str, list[int]]]:
        """The partitions that each shard reads, by topic."""
        edges = self._topics.edges
        inputs = self._context.input_topics
        assigned_here = {topic: sorted(p for t, p in assigned if t == topic) for topic in inputs}
        if not assigned_here[edges]:
            raise Interrupted(f"The group has assigned no partition of {edges}.")
        if not self._context.config.sharded:
            return {0: assigned_here}
        return {
            partition: assigned_here | {edges: [partition]} for partition in assigned_here[edges]
        }
