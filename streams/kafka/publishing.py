"""Produces whole record batches, which costs a small fraction of sending record by record."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from aiokafka.protocol.produce import ProduceRequest

from ..records.topics import Packing
from .cluster import Cluster
from .wire.writing import Messages, PackedBatch, pack

log = logging.getLogger(__name__)

_TRANSACTION_MS = 600_000  # room for a window of millions; brokers allow 15 minutes by default
_NOTABLE_THROTTLE_S = 1
_WARN_EVERY_S = 300

_Packed = dict[tuple[str, int], list[PackedBatch]]


class BatchProducer:
    """An idempotent producer of `Messages`, which waits out a broker's quota.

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
        sends = [self._send(*place, batches) for place, batches in packed.items()]
        for result in await asyncio.gather(*sends, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result

    def _pack(self, messages: list[tuple[Messages, int]], packing: Packing) -> _Packed:
        packed: _Packed = {}
        for each, count in messages:
            for partition, batch in pack(each, count, packing, transactional=self._transactional):
                packed.setdefault((each.topic, partition), []).append(batch)
        return packed

    async def _send(self, topic: str, partition: int, batches: list[Any]) -> None:
        # One at a time, as the client sends them anyway: it would time out a batch in its queue.
        for batch in batches:
            await (await self.client.send_batch(batch, topic, partition=partition))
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
