"""Produces whole record batches: plainly, at best effort, or in the worker's transaction.

That costs a small fraction of sending record by record.
"""

import asyncio
import logging
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import (
    BrokerResponseError,
    InvalidProducerEpoch,
    InvalidTxnState,
    KafkaError,
    MessageSizeTooLargeError,
    ProducerFenced,
    RecordListTooLargeError,
)
from aiokafka.protocol.produce import ProduceRequest

from ..errors import BrokerError, Interrupted
from ..records import Offsets, Packing
from .cluster import MAX_REQUEST_BYTES, Cluster, remedy_for, too_large
from .topic_reader import last_value
from .wire.packing import BATCH_BYTES, Messages, PackedBatch, pack

log = logging.getLogger(__name__)

_TRANSACTION_MS = 600_000  # room for a window of millions; brokers allow 15 minutes by default
_NOTABLE_THROTTLE_S = 1
_WARN_EVERY_S = 300
# What a request holds besides batches and topics' names: once, and for each partition.
_REQUEST_OVERHEAD, _PARTITION_OVERHEAD = 1_000, 16

_Packed = dict[TopicPartition, deque[PackedBatch]]


class BatchProducer:
    """An idempotent producer of `Messages`, which keeps within a broker's quota and sizes.

    Attributes:
        client: aiokafka's producer, for the calls of a transaction.
    """

    def __init__(self, cluster: Cluster, transactional_id: str | None = None) -> None:
        self.client = AIOKafkaProducer(
            **cluster.options,
            transactional_id=transactional_id,
            transaction_timeout_ms=_TRANSACTION_MS,
            enable_idempotence=True,
            retry_backoff_ms=20,
        )
        self._transactional = transactional_id is not None
        self._batch_bytes: dict[str, int] = defaultdict(lambda: BATCH_BYTES)
        self._now = asyncio.get_running_loop().time
        self._deadline: tuple[asyncio.Timeout, float] | None = None
        self._throttled_until: dict[int, float] = {}
        self._warned_s = -_WARN_EVERY_S
        connections: Any = self.client.client
        self._request, connections.send = connections.send, self._request_within_quota

    async def __aenter__(self) -> Self:
        try:
            await self.client.start()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close it in any state. Without a broker, aiokafka's `stop` would wait for ever."""
        with suppress(KafkaError, TimeoutError):
            await asyncio.wait_for(self.client.stop(), 5)
        await self.client.client.close()

    @asynccontextmanager
    async def while_progressing(self, patience_s: float) -> AsyncIterator[None]:
        """Raise `TimeoutError` once no batch has been acknowledged for `patience_s`.

        The client itself retries for ever. A wait that a quota imposes does not count.
        """
        async with asyncio.timeout(patience_s) as timeout:
            self._deadline = timeout, patience_s
            try:
                yield
            finally:
                self._deadline = None

    async def publish(self, messages: Iterable[Messages], packing: Packing | None = None) -> None:
        """Send messages, and wait until the broker has them all. A partition keeps their order."""
        counted = [
            (each, len(await self.client.partitions_for(each.topic)))
            for each in messages
            if len(each.values)
        ]
        packed = await asyncio.to_thread(self._pack, counted, packing or Packing())
        self._note_progress(self._now())
        while packed:
            sends = [self._send_first(place, packed[place]) for place in _next_request(packed)]
            for result in await asyncio.gather(*sends, return_exceptions=True):
                if isinstance(result, BaseException):
                    raise result
            packed = {place: batches for place, batches in packed.items() if batches}

    def _pack(self, messages: list[tuple[Messages, int]], packing: Packing) -> _Packed:
        packed: _Packed = {}
        for each, count in messages:
            size = self._batch_bytes[each.topic]
            batches = pack(
                each, count, packing, transactional=self._transactional, batch_bytes=size
            )
            for partition, batch in batches:
                packed.setdefault(TopicPartition(each.topic, partition), deque()).append(batch)
        return packed

    async def _send_first(self, place: TopicPartition, batches: deque[PackedBatch]) -> None:
        """Send a partition's next batch. One that its topic finds too large is put back halved."""
        batch: Any = batches.popleft()
        try:
            await (await self.client.send_batch(batch, place.topic, partition=place.partition))
        except (MessageSizeTooLargeError, RecordListTooLargeError) as error:
            if batch.record_count() == 1:
                raise type(error)(too_large(place.topic, batch.size)) from None
            # The broker has not counted the batch, so its halves take its sequence numbers.
            sequences: Any = self.client._txn_manager
            sequences.increment_sequence_number(place, -batch.record_count())
            batches.extendleft(reversed(batch.halves()))
            size = self._batch_bytes[place.topic]
            self._batch_bytes[place.topic] = min(size, batch.plain_size // 2)
        self._note_progress(self._now())

    async def _request_within_quota(self, node: int, request: Any, **options: Any) -> Any:
        """Send a request once the broker will read it again (KIP-219), as aiokafka does not.

        It would time out, and be sent and counted against the quota a second time.
        """
        if not isinstance(request, ProduceRequest):
            return await self._request(node, request, **options)
        if (until_s := self._throttled_until.get(node, 0)) > self._now():
            self._note_progress(until_s)
            await asyncio.sleep(until_s - self._now())
        response = await self._request(node, request, **options)
        wait_s = response.throttle_time_ms / 1_000
        self._throttled_until[node] = self._now() + wait_s
        if wait_s >= _NOTABLE_THROTTLE_S and self._now() - self._warned_s >= _WARN_EVERY_S:
            self._warned_s = self._now()
            log.warning("A quota holds sending back by %.0f s. Raise producer_byte_rate.", wait_s)
        return response

    def _note_progress(self, at_s: float) -> None:
        if self._deadline and not (timeout := self._deadline[0]).expired():
            timeout.reschedule(max(timeout.when() or 0, at_s + self._deadline[1]))


def _next_request(packed: _Packed) -> Iterator[TopicPartition]:
    """The partitions whose next batches fit in one request. aiokafka would send all that it has."""
    size = _REQUEST_OVERHEAD
    for n, (place, batches) in enumerate(packed.items()):
        size += batches[0].size + len(place.topic) + _PARTITION_OVERHEAD
        if n and size > MAX_REQUEST_BYTES:
            return
        yield place


_TIMEOUT_S = 10
_BACKOFF_S = 5  # after a failure


class BestEffortProducer:
    """Sends in the background and drops what fails, so that it never holds up a commit."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._producer: BatchProducer | None = None
        self._sending: asyncio.Task[None] | None = None
        self._failing = False

    @property
    def busy(self) -> bool:
        """Whether a send, or the pause after a failed one, is under way."""
        return self._sending is not None and not self._sending.done()

    def send(self, messages: Sequence[Messages], packing: Packing) -> None:
        """Start a send, and return at once. The producer must not be `busy`."""
        self._sending = asyncio.create_task(self._send(messages, packing))

    async def close(self) -> None:
        if self._sending:
            await asyncio.wait([self._sending], timeout=0 if self._failing else 1)
            self._sending.cancel()
        await self._disconnect()

    async def _send(self, messages: Sequence[Messages], packing: Packing) -> None:
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                if self._producer is None:
                    self._producer = BatchProducer(self._cluster)
                    await self._producer.client.start()
                await self._producer.publish(messages, packing)
            self._failing = False
        except (KafkaError, TimeoutError) as error:
            if not self._failing:
                log.warning("Records for %s are being dropped: %r", messages[0].topic, error)
            self._failing = True
            await self._disconnect()
            await asyncio.sleep(_BACKOFF_S)

    async def _disconnect(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            await producer.close()


_PATIENCE_S = 20  # for any one answer


class TransactionalProducer:
    """The single writer of a shard's outputs and checkpoints.

    Args:
        cluster: The Kafka cluster.
        group: The workers' consumer group, whose offsets each transaction commits.
        checkpoints: The topic of checkpoints.
        shard: The shard, which is also its partition of that topic.
    """

    def __init__(self, cluster: Cluster, group: str, checkpoints: str, shard: int) -> None:
        self._cluster, self._group = cluster, group
        self._checkpoints, self._shard = checkpoints, shard
        self._producer: BatchProducer | None = None

    async def take_over(self) -> bytes | None:
        """Fence every earlier writer, and return the last committed checkpoint."""
        await self.close()
        # Fence first: a zombie may still hold an open transaction.
        self._producer = BatchProducer(self._cluster, f"{self._group}.shard-{self._shard}")
        try:
            await asyncio.wait_for(self._producer.client.start(), _PATIENCE_S)
        except (KafkaError, TimeoutError) as error:
            raise self._translate(error) from error
        return await self.checkpoint()

    async def checkpoint(self) -> bytes | None:
        """The shard's last committed checkpoint, if it has one."""
        return await asyncio.to_thread(last_value, self._cluster, self._checkpoints, self._shard)

    async def commit(
        self,
        outputs: Iterator[list[Messages]],
        offsets: Offsets,
        checkpoint: bytes,
        packing: Packing,
    ) -> None:
        """Send the outputs, the input offsets and the checkpoint in one transaction.

        Each item of `outputs` is computed in a thread, while the one before it is sent.
        """
        producer = self._producer
        assert producer is not None, "take_over comes first"
        key = str(self._shard).encode()
        saved = Messages(self._checkpoints, [checkpoint], [key], self._shard)
        positions = {
            TopicPartition(topic, partition): offset
            for topic, partitions in offsets.items()
            for partition, offset in partitions.items()
        }
        # A failure needs no abort: the next `take_over` or the broker's timeout does that.
        try:
            await producer.client.begin_transaction()
            part = [*await asyncio.to_thread(next, outputs, []), saved]
            while part:
                making = asyncio.create_task(asyncio.to_thread(next, outputs, []))
                async with producer.while_progressing(_PATIENCE_S):
                    await producer.publish(part, packing)
                part = await making
            async with asyncio.timeout(_PATIENCE_S):
                await producer.client.send_offsets_to_transaction(positions, self._group)
                await producer.client.commit_transaction()
        except (KafkaError, TimeoutError) as error:
            raise self._translate(error) from error

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            await producer.close()

    def _translate(self, error: Exception) -> BrokerError:
        fenced = isinstance(error, ProducerFenced | InvalidProducerEpoch | InvalidTxnState)
        if isinstance(error, BrokerResponseError) and not error.retriable and not fenced:
            message = f"Kafka at {self._cluster.bootstrap} refused a transaction: {error}."
            return BrokerError(f"{message} {remedy_for(error)}".strip())
        return Interrupted(f"A transaction was cut short ({type(error).__name__}).")
