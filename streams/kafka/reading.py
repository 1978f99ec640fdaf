"""Reads topics outside the worker's group, as a `read_committed` client."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from kafka import KafkaConsumer
from kafka.structs import TopicPartition

from ..serde.messages import Batch
from ..serde.registry.frames import with_frame
from ..windowing.polls import Offsets
from .cluster import Cluster, despite_failover

_POLL_MS = 200


def read(cluster: Cluster, topic: str, *, back: int, follow: bool) -> Iterator[list[bytes]]:
    """Yield a topic's values in batches, from `back` offsets before each partition's end.

    Without `follow`, it stops where the topic ended when it began.
    """
    with _positioned(cluster, topic, back) as (consumer, ends):
        yield from drain(consumer, None if follow else ends)


def newest(cluster: Cluster, topic: str, back: int) -> list[Batch]:
    """The messages within `back` offsets of each partition's end, with their envelopes."""
    with _positioned(cluster, topic, back) as (consumer, ends):
        batches = []
        while not _has_reached(consumer, ends):
            for tp, records in consumer.poll(_POLL_MS).items():
                offsets = [each.offset for each in records]
                values = [with_frame(each.value, each.headers) for each in records]
                batches.append(Batch(topic, tp.partition, offsets, values, records))
        return batches


@contextmanager
def _positioned(cluster: Cluster, topic: str, back: int) -> Iterator[tuple[KafkaConsumer, Any]]:
    partitions = cluster.partitions(topic)
    with (
        cluster.translating_errors(),
        closing(cluster.consumer(auto_offset_reset="earliest")) as consumer,
    ):
        consumer.assign(partitions)
        firsts, ends = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
        for tp in partitions:
            consumer.seek(tp, max(firsts[tp], ends[tp] - back))
        yield consumer, ends


def drain(consumer: KafkaConsumer, ends: dict[Any, int] | None) -> Iterator[list[bytes]]:
    """Poll until the assigned partitions have reached `ends`, or for ever."""
    while ends is None or not _has_reached(consumer, ends):
        records = consumer.poll(_POLL_MS).values()
        if values := [record.value for each in records for record in each if record.value]:
            yield values


def _has_reached(consumer: KafkaConsumer, ends: dict[Any, int]) -> bool:
    assigned = consumer.assignment()
    return bool(assigned) and all((consumer.position(p) or 0) >= ends.get(p, 0) for p in assigned)


def last_value(cluster: Cluster, topic: str, partition: int) -> bytes | None:
    """The last committed value in a partition."""
    record = last_record(cluster, TopicPartition(topic, partition))
    return record and record.value


def last_record(cluster: Cluster, partition: TopicPartition, *, tombstones: bool = False) -> Any:
    """The last committed record in a partition or None, found without reading all of it."""
    with (
        cluster.translating_errors(),
        closing(cluster.consumer(auto_offset_reset="earliest")) as consumer,
    ):
        consumer.assign([partition])
        first = consumer.beginning_offsets([partition])[partition]
        ends = consumer.end_offsets([partition])
        start, step, last = ends[partition], 8, None
        # The last offsets may all be transaction markers and aborted records.
        while last is None and start > first:
            start, step = max(first, start - step), step * 8
            consumer.seek(partition, start)
            while not _has_reached(consumer, ends):
                for record in consumer.poll(_POLL_MS).get(partition, ()):
                    last = record if record.value or tombstones else last
        return last


@despite_failover
def offsets_at(cluster: Cluster, topics: list[str], time_ms: float) -> Offsets:
    """The first offsets written at or after a time. −∞ gives the earliest, and +∞ the latest."""
    partitions = cluster.partitions(*topics)
    with cluster.translating_errors(), closing(cluster.consumer()) as consumer:
        found = (consumer.end_offsets if time_ms > 0 else consumer.beginning_offsets)(partitions)
        if 0 < time_ms < float("inf"):
            records = consumer.offsets_for_times(dict.fromkeys(partitions, int(time_ms)))
            found |= {tp: record.offset for tp, record in records.items() if record}
    return {t: {p.partition: found[p] for p in partitions if p.topic == t} for t in topics}
