"""A Faust transport whose events are whole fetches, and which gives each graph one owner.

It overrides Faust's and aiokafka's internals.

Faust spends some 200 µs on an event, so one event for each record would cost many times more
than scoring it. Here each fetch, even an empty one, is one numbered `Fetch` event.

Faust drops queued events in a rebalance, and knows nothing of the worker's checkpoint. So the
driver never picks an offset: it waits for `seek_to`, and a break in the numbering tells the
agent that it must recover and seek again.
"""

import asyncio
import logging
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import aiokafka
from aiokafka.cluster import ClusterMetadata
from aiokafka.consumer import fetcher
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment as Assignment,
    ConsumerProtocolMemberMetadata as Subscription,
)
from aiokafka.errors import (
    GroupAuthorizationFailedError,
    IllegalStateError,
    KafkaError,
    OffsetOutOfRangeError,
)
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, ConsumerMessage

from ..records import Batch, Offsets, Poll
from .cluster import Cluster
from .wire.parsing import is_readable, joined, read_fetch

log = logging.getLogger(__name__)


class GraphAssignor:
    """A partition assignor that deals out the partitions of the topic `sharded`.

    Without such a topic, one member gets everything. Each owner of a graph is also assigned all
    partitions of the other topics, which the broker allows. Older members come first, so a standby
    takes nothing from a running worker.
    """

    def __init__(self, sharded: str | None = None) -> None:
        self._sharded, self._started = sharded, time.time_ns().to_bytes(8, "big")
        # Members that disagree on this have no protocol in common, and the broker says so.
        self.name = "deftstream-by-partition" if sharded else "deftstream-one-graph"

    def assign(
        self, cluster: ClusterMetadata, members: Mapping[str, Subscription]
    ) -> dict[str, Assignment]:
        by_age = sorted(members, key=lambda member: (members[member].user_data, member))
        everything = {
            topic: sorted(cluster.partitions_for_topic(topic) or ())
            for topic in sorted(members[by_age[0]].subscription)
        }
        shares = {by_age[0]: everything}
        if self._sharded:
            shares = {
                member: everything | {self._sharded: shards}
                for n, member in enumerate(by_age)
                if (shards := everything[self._sharded][n :: len(by_age)])
            }
        return {each: Assignment(0, list(shares.get(each, {}).items()), b"") for each in members}

    def metadata(self, topics: Iterable[str]) -> Subscription:
        return Subscription(0, list(topics), self._started)

    def on_assignment(self, assignment: Assignment) -> None:
        pass


# `_Fetched` and `_unpack` override aiokafka's internals, so that a consumer returns one `Batch` for
# each partition's fetch, and not its records. They affect only consumers whose `value_deserializer`
# is `WHOLE_FETCHES`. The records are then parsed by a kernel, many times faster.

_parser_of = fetcher.MemoryRecords
_partition_records: Any = fetcher.PartitionRecords
_unpack_singly = _partition_records._unpack_records


def _unchanged(value: bytes) -> bytes:
    return value


WHOLE_FETCHES = _unchanged


class _Fetched:
    """aiokafka's parser of a fetch, which does not give its bytes back, together with those."""

    def __init__(self, data: bytes) -> None:
        self.data, self._parser = data, _parser_of(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parser, name)


def _unpack(self: Any) -> Iterator[Any]:
    if self._value_deserializer is not WHOLE_FETCHES:
        yield from _unpack_singly(self)
        return
    topic, partition = self._tp
    if is_readable(data := self._records.data):
        start, aborted = self.next_fetch_offset, self._aborted_transactions
        batch, self.next_fetch_offset = read_fetch(topic, partition, data, start, aborted)
    else:
        records = list(_unpack_singly(self))
        offsets, values = [each.offset for each in records], [each.value for each in records]
        batch = Batch(topic, partition, offsets, values, records)
    if batch.values:
        yield batch


fetcher.MemoryRecords = _Fetched
_partition_records._unpack_records = _unpack


_FETCH_S, _REFETCH_S = 0.2, 0.03
# Each poll has a cost of its own, so a steady flow is not taken a few records at a time.
_FEW_RECORDS, _LINGER_S = 10_000, 0.06
_SILENT_BROKER_S = 5
# An outage or a frozen process says nothing about whether a partition is idle.
_MAX_LISTENED_S = 1.0

PartitionKey = tuple[str, int]


@dataclass(frozen=True, slots=True)
class Membership:
    """A worker's place in the consumer group.

    Attributes:
        cluster: The Kafka cluster.
        group: The consumer group.
        topics: The input topics.
        sharded: The topic whose partitions are graphs of their own, if any.
        session_s: A member that is silent for so long loses its partitions.
    """

    cluster: Cluster
    group: str
    topics: Collection[str]
    sharded: str | None = None
    session_s: float = 10

    @property
    def heartbeat_s(self) -> float:
        return self.session_s / 10


class Fetch(NamedTuple):
    """One numbered event: a poll, a fatal error, or None while the driver waits for `seek_to`."""

    number: int
    result: Poll | KafkaError | None


class _Thread(stock.AIOKafkaConsumerThread):
    """Faust's consumer thread, with our own aiokafka consumer and a poll of whole batches."""

    logger = logging.getLogger("faust")

    def _create_worker_consumer(self, transport: Any) -> aiokafka.AIOKafkaConsumer:
        membership: Membership = transport.membership
        assignor: Any = GraphAssignor(membership.sharded)
        return aiokafka.AIOKafkaConsumer(
            **membership.cluster.options,
            group_id=membership.group,
            partition_assignment_strategy=[assignor],
            metadata_max_age_ms=10_000,  # how soon a new partition is noticed
            isolation_level="read_committed",
            value_deserializer=WHOLE_FETCHES,
            enable_auto_commit=False,
            auto_offset_reset="none",  # offsets lost to retention must not be skipped in silence
            max_partition_fetch_bytes=2 << 20,
            fetch_max_bytes=8 << 20,  # as Python objects, records take several times their size
            fetch_max_wait_ms=50,  # a request for the end offsets queues behind a waiting fetch
            session_timeout_ms=int(membership.session_s * 1000),
            heartbeat_interval_ms=int(membership.heartbeat_s * 1000),
            # One long window must not look like a dead worker, which the heartbeat reveals anyway.
            max_poll_interval_ms=24 * 3_600_000,
            rebalance_timeout_ms=60_000,
        )

    @property
    def refusal(self) -> KafkaError | None:
        """The group's refusal to let this member in, which aiokafka raises only from a fetch."""
        coordinator: Any = self._consumer and self._consumer._coordinator
        error = coordinator and coordinator._pending_exception
        return error if isinstance(error, GroupAuthorizationFailedError) else None

    async def on_thread_stop(self) -> None:
        """Stop within a time limit: without a broker, aiokafka's `stop` hangs or is cancelled."""
        with suppress(asyncio.CancelledError, TimeoutError):
            await asyncio.wait_for(super().on_thread_stop(), _SILENT_BROKER_S)
        if self._consumer is not None:
            await self._consumer._client.close()

    async def poll(self, paused: Collection[PartitionKey]) -> Poll:
        consumer = self._ensure_consumer()
        await asyncio.sleep(self._next_poll_s - time.monotonic())
        consumer.resume(*(tp for tp in consumer.paused() if tp not in paused))
        consumer.pause(*(tp for tp in consumer.assignment() if tp in paused))
        batches = await self._fetch(_FETCH_S)
        if 0 < _count(batches) < _FEW_RECORDS:
            # The client fetched those as soon as the last poll was over. More have come since.
            batches = joined(batches + await self._fetch(_REFETCH_S))
        states = self._partition_states()
        positions = {tp: state.position for tp, state in states.items()}
        # Asked after the fetch, these ends include every label sent before the edges just read.
        ends = await consumer.end_offsets(list(states))
        # For this consumer an end is the last stable offset, which an open transaction holds back.
        written = {tp: state.highwater for tp, state in states.items()}
        held_back = {tp for tp, end in written.items() if end is None or end > ends[tp]}
        last_s, self._polled_s = self._polled_s, time.monotonic()
        self._next_poll_s = self._polled_s + (_LINGER_S if _count(batches) < _FEW_RECORDS else 0)
        self._listened_s += min(self._polled_s - last_s, _MAX_LISTENED_S)
        return Poll(
            batches,
            positions=_nest(positions),
            ends=_nest(ends),
            now_s=self._listened_s,
            wall_time=time.time_ns() // 1000,
            held_back=held_back,
        )

    def _partition_states(self) -> dict[aiokafka.TopicPartition, Any]:
        """The client's state of each partition, as `seek_all` positioned it.

        A rebalance may have replaced those during the fetch. The client's `position` would then
        wait for ever for a seek, and its `highwater` would fail on a partition that has gone.
        """
        states = {tp: self._sought.state_value(tp) for tp in self._sought.tps}
        if not (self._sought.active and all(each.has_valid_position for each in states.values())):
            raise IllegalStateError("The partitions have been assigned anew.")
        return states

    async def _fetch(self, timeout_s: float) -> list[Any]:
        fetched = await self._ensure_consumer().getmany(timeout_ms=int(timeout_s * 1000))
        return [batch for each in fetched.values() for batch in each]

    async def seek_all(self, offsets: Offsets) -> None:
        consumer = self._ensure_consumer()
        for topic, partitions in offsets.items():
            for partition, offset in partitions.items():
                consumer.seek(aiokafka.TopicPartition(topic, partition), offset)
        subscription: Any = consumer._subscription.subscription
        self._sought = subscription.assignment
        self._listened_s, self._polled_s, self._next_poll_s = 0.0, time.monotonic(), 0.0


class Consumer(stock.Consumer):
    """Faust's consumer, which delivers each fetch as one `Fetch` event."""

    logger = logging.getLogger("faust")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.paused: Collection[PartitionKey] = ()
        self._number = 0
        self._positioned = False
        self._fetching = asyncio.Lock()
        self._slow_join: asyncio.TimerHandle | None = None

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        """Nothing is polled until the next assignment, so say if that is overdue."""
        transport: Any = self.transport
        # The group may rightly wait a session's length for a member that has died.
        self._slow_join = self._slow_join or self.loop.call_later(
            transport.membership.session_s + _SILENT_BROKER_S,
            log.warning,
            "Kafka does not answer the request to join the group; waiting",
        )
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        if self._slow_join:
            self._slow_join.cancel()
            self._slow_join = None
        await super().on_partitions_assigned(assigned, generation_id)

    async def wait_for_refusal(self) -> KafkaError:
        """Wait until the ACLs are found to keep this member out of the group, if they ever are."""
        thread: Any = self._thread
        while (refusal := thread.refusal) is None:
            await asyncio.sleep(_FETCH_S)
        return refusal

    async def seek_to(self, offsets: Offsets) -> int:
        """Fetch from `offsets` on. Return the number of the first `Fetch` that does."""
        thread: Any = self._thread
        async with self._fetching:
            try:
                await thread.call_thread(thread.seek_all, offsets)
            except IllegalStateError:  # the partitions have been taken away meanwhile
                return self.lose_position()
            self._positioned, self.paused = True, ()
            return self._number + 1

    def lose_position(self) -> int:
        """Fetch nothing until `seek_to`. Return the number of the first `Fetch` that says so."""
        self._positioned = False
        return self._number + 1

    async def seek_to_committed(self) -> Mapping[TP, int]:
        """Faust calls this after each assignment, and when it has dropped a fetch."""
        self.lose_position()
        return {}

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        assert active_partitions
        carrier = min(active_partitions)  # a rebalance empties that very set while we wait
        if not self._positioned:
            await asyncio.sleep(_FETCH_S)
        async with self._fetching:
            result = await self._poll() if self._positioned else None
            self._number += 1
            return {carrier: [Fetch(self._number, result)]}

    async def _poll(self) -> Poll | KafkaError | None:
        thread: Any = self._thread
        # The client retries in silence for a long time.
        warning = self.loop.call_later(
            _SILENT_BROKER_S, log.warning, "Kafka does not answer; waiting"
        )
        try:
            poll = await thread.call_thread(thread.poll, self.paused)
        except KafkaError as error:
            if not error.retriable and not isinstance(error, _RECOVERABLE):
                return error
            log.warning("A fetch failed (%s); going back to the last commit", type(error).__name__)
            self.lose_position()
            return None
        finally:
            warning.cancel()
        if self.loop.time() > warning.when():
            log.info("Kafka answers again")
        return poll if self._positioned else None

    def _to_message(self, tp: TP, record: Any) -> ConsumerMessage:
        return ConsumerMessage(
            topic=tp.topic,
            partition=tp.partition,
            offset=record.number,
            timestamp=0.0,
            timestamp_type=0,
            headers=None,
            key=None,
            value=record,
            checksum=None,
            serialized_key_size=0,
            serialized_value_size=0,
            tp=tp,
            generation_id=self.app.consumer_generation_id,
        )

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    def on_buffer_full(self, tp: TP) -> None:
        """Pausing one partition would split a fetch. The full queue holds the fetcher back."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's watchdog expects its own acknowledgements and commits, which are off."""


class Transport(stock.Transport):
    """Faust's aiokafka transport, with our `Consumer`."""

    Consumer = Consumer
    membership: Membership


_RECOVERABLE = (
    OffsetOutOfRangeError,  # which names what was lost
    IllegalStateError,
    aiokafka.errors.NoOffsetForPartitionError,
    aiokafka.errors.KafkaTimeoutError,
)


def _count(batches: list[Any]) -> int:
    return sum(len(each.values) for each in batches)


def _nest(offsets: Mapping[aiokafka.TopicPartition, int]) -> Offsets:
    nested: Offsets = {}
    for (topic, partition), offset in offsets.items():
        nested.setdefault(topic, {})[partition] = offset
    return nested
