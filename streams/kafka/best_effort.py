"""A producer for records that may be lost, such as previews."""

import asyncio
import logging
from collections.abc import Sequence

from aiokafka.errors import KafkaError

from ..records.topics import Packing
from .cluster import Cluster
from .publishing import BatchProducer
from .wire.writing import Messages

log = logging.getLogger(__name__)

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
