"""The worker's Kafka transaction: outputs, input offsets and a checkpoint, all or nothing."""

import asyncio
from collections.abc import Iterator

from aiokafka import TopicPartition
from aiokafka.errors import (
    BrokerResponseError,
    InvalidProducerEpoch,
    InvalidTxnState,
    KafkaError,
    ProducerFenced,
)

from ..errors import BrokerError, Interrupted
from ..records.topics import Packing
from ..windowing.polls import Offsets
from .cluster import Cluster, remedy_for
from .publishing import BatchProducer
from .reading import last_value
from .wire.writing import Messages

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
