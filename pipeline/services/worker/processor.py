"""Feeds a worker's one Kafka consumer to its shards, checks the mapping, and publishes previews.

Previews are sent outside the transaction, so they may be lost or repeated.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from ....models.core import DeviceError
from ....streams.errors import Interrupted, SchemaRegistryError, StorageError, StoreUnavailableError
from ....streams.kafka import BestEffortProducer, Messages, PartitionKey
from ....streams.records import Batch, Offsets, Poll, earliest_of, id_bytes
from ....streams.waiting import Interval, Outage
from ...config import Config
from ...erasure import is_due
from ...sources import decoder_for, encoder_for
from ..operations import FieldPresence, Metrics, mapping_checks
from .committer import Committer
from .process import WorkerContext
from .resume_point import InputTopics, StartPosition
from .shard import Shard

log = logging.getLogger(__name__)

_MESSAGES, _BATCHES = 200, 10  # the newest of each, that a check looks at
_FEWEST_EDGES = 100  # that say something of the stream
_CHECK_EVERY_S = 5


class MappingMonitor:
    """The worker's checks of the mapping. Every few seconds they look at the newest messages."""

    def __init__(self, config: Config, metrics: Metrics) -> None:
        self._config, self._metrics = config, metrics
        self._decoder, self._edge_topic = decoder_for(config), config.topic_names.edges
        self._presence = FieldPresence(config, fewest=_FEWEST_EDGES)
        self._unchecked: deque[Batch] = deque(maxlen=_BATCHES)
        self._checks = Interval(_CHECK_EVERY_S, at_once=True)
        self._missing: dict[str, str] = {}
        self._said: set[str] = set()

    def observe(self, poll: Poll) -> None:
        """Take in a poll that has been decoded already, so that its schemas are known."""
        self._unchecked.extend(b[-_MESSAGES:] for b in poll.batches if b.topic == self._edge_topic)
        if self._unchecked and self._checks.is_due():
            self.check()

    def check(self) -> None:
        """Check the messages that have come since the last check."""
        if not self._unchecked:
            return
        batches = list(self._unchecked)
        self._unchecked.clear()
        edges = mapping_checks.decode_sample(batches, self._decoder).rows
        self._presence.observe(edges)
        self._report_fields()
        if mismatch := mapping_checks.find_prefix_mismatch(edges, self._config):
            self._say_once("prefixes", str(mismatch))
        warnings = [*mapping_checks.zone_warnings(self._decoder)]
        if len(edges) >= _FEWEST_EDGES:
            warnings += mapping_checks.mapping_warnings(edges, self._config)
        for warning in warnings:
            self._say_once(warning.rpartition(". ")[2], warning)

    def _report_fields(self) -> None:
        missing = self._presence.warnings()
        for path in self._presence.paths:
            self._metrics.record_field(path, is_missing=path in missing)
            if path in missing.keys() - self._missing.keys():
                log.warning("%s", missing[path])
            elif path in self._missing.keys() - missing.keys():
                log.info("Edges have %s again", path)
        self._missing = missing

    def _say_once(self, subject: str, warning: str) -> None:
        if subject not in self._said:
            self._said.add(subject)
            log.warning("%s", warning)


MAX_TIME_SHARE = 1 / 2  # of the time in which the worker could be scoring
_MAX_LAG = 10_000  # unread edges, at which final scores get all of the time
_PAUSE_S = 60


class PreviewPublisher:
    """The sender of early scores for the open windows of all of a worker's shards.

    Args:
        every_s: The shortest time between two rounds of previews.
    """

    def __init__(self, context: WorkerContext, every_s: float) -> None:
        self._topics = context.config.topic_names
        self._encoder, self._avro = encoder_for(context.config), context.avro_outputs
        self._producer = BestEffortProducer(context.cluster)
        self._metrics, self._packing = context.metrics, context.config.kafka.output_packing
        self._every_s = every_s
        self._due_s = 0.0

    async def publish_if_due(self, shards: Sequence[Shard], poll: Poll) -> None:
        """Preview the new edges, unless it is too soon, the worker lags, or a send is in flight."""
        edges = self._topics.edges
        began_s = time.monotonic()
        unread = sum(end - poll.positions[edges][p] for p, end in poll.ends[edges].items())
        if began_s < self._due_s or unread >= _MAX_LAG or self._producer.busy:
            return
        try:
            messages = await asyncio.to_thread(self._encode_previews, shards)
        except (MemoryError, RuntimeError, DeviceError) as error:  # as torch reports no memory
            log.warning("Previews pause for %d s: %r", _PAUSE_S, error)
            self._due_s = began_s + _PAUSE_S
            return
        if messages:
            self._producer.send(messages, self._packing)
            took_s = time.monotonic() - began_s
            self._due_s = began_s + max(self._every_s, took_s / MAX_TIME_SHARE)
            self._metrics.record_previews(sum(len(each.values) for each in messages), took_s)

    async def close(self) -> None:
        await self._producer.close()

    def _encode_previews(self, shards: Sequence[Shard]) -> list[Messages]:
        return [
            Messages(
                self._topics.previews,
                self._avro.encode("previews", self._encoder.scores(scores)),
                id_bytes(scores),
            )
            for scores in (shard.preview() for shard in shards)
            if scores is not None
        ]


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

    async def recover(self, assigned: Collection[PartitionKey]) -> Offsets:
        self._metrics.recoveries.inc()
        await self._with_registry(partial(asyncio.to_thread, self._context.avro_outputs.register))

        async def attempt() -> Offsets:
            with self._outlasting_the_store(), self._metrics.health.step("recovering"):
                return await self._recover(assigned)

        return await self._with_registry(attempt)

    async def process(self, poll: Poll) -> list[PartitionKey]:
        self._metrics.record_poll(poll)
        phase = "scoring" if all(shard.has_champion for shard in self._shards) else "collecting"

        async def attempt() -> list[PartitionKey]:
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

    async def _recover(self, assigned: Collection[PartitionKey]) -> Offsets:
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

    async def _process(self, poll: Poll) -> list[PartitionKey]:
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

    async def _make_way_for_erasure(self, poll: Poll, paused: Collection[PartitionKey]) -> None:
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
        self, assigned: Collection[PartitionKey]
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
