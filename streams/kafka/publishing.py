"""Produces whole record batches, which costs a small fraction of sending record by record."""

import asyncio
import logging
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError, MessageSizeTooLargeError, RecordListTooLargeError
from aiokafka.protocol.produce import ProduceRequest

from ..records.topics import Packing
from .cluster import MAX_REQUEST_BYTES, Cluster, too_large
from .wire.writing import BATCH_BYTES, Messages, PackedBatch, pack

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
