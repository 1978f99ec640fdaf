"""Produces whole record batches, which costs a small fraction of sending record by record."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from zlib import crc32

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from .cluster import Cluster

_BATCH_BYTES = 512 << 10  # well under a broker's default limit of 1 MiB
_TRANSACTION_MS = 600_000  # room for a window of millions; brokers allow 15 minutes by default


@dataclass(frozen=True, slots=True)
class Messages:
    """Messages for one topic. They all go to `partition`, or else are spread by their keys."""

    topic: str
    values: Sequence[bytes]
    keys: Sequence[bytes] | None = None
    partition: int | None = None


def new_producer(cluster: Cluster, transactional_id: str | None = None) -> AIOKafkaProducer:
    """An idempotent aiokafka producer, which the caller must start."""
    return AIOKafkaProducer(
        **cluster.options,
        transactional_id=transactional_id,
        transaction_timeout_ms=_TRANSACTION_MS,
        enable_idempotence=True,
        max_batch_size=_BATCH_BYTES,
        retry_backoff_ms=20,
    )


async def close_producer(producer: AIOKafkaProducer) -> None:
    """Close a producer in any state. Without a broker, `stop` alone would wait for ever."""
    with suppress(KafkaError, TimeoutError):
        await asyncio.wait_for(producer.stop(), 5)
    await producer.client.close()


async def publish(producer: AIOKafkaProducer, messages: Iterable[Messages]) -> None:
    """Send messages, and wait until the broker has them all. Each partition keeps their order."""
    records: dict[tuple[str, int], list[tuple[bytes | None, bytes]]] = {}
    for each in messages:
        if not each.values:
            continue
        keyed = zip(each.keys or repeat(None), each.values, strict=False)
        if each.keys is None or each.partition is not None:
            records.setdefault((each.topic, each.partition or 0), []).extend(keyed)
            continue
        count = len(await producer.partitions_for(each.topic))
        queues = [records.setdefault((each.topic, n), []) for n in range(count)]
        for record in keyed:
            queues[crc32(record[0] or b"") % count].append(record)

    sends = [_send(producer, *tp, queue) for tp, queue in records.items() if queue]
    for result in await asyncio.gather(*sends, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


async def _send(
    producer: AIOKafkaProducer,
    topic: str,
    partition: int,
    records: list[tuple[bytes | None, bytes]],
) -> None:
    batch, acknowledgements = producer.create_batch(), []
    now_ms = time.time_ns() // 10**6  # by its own time, retention would delete replayed history
    for key, value in records:
        while batch.append(timestamp=now_ms, key=key, value=value) is None:
            acknowledgements.append(await producer.send_batch(batch, topic, partition=partition))
            batch = producer.create_batch()
    acknowledgements.append(await producer.send_batch(batch, topic, partition=partition))
    await asyncio.gather(*acknowledgements)
