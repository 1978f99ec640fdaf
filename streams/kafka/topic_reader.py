"""Reads topics outside the worker's group, as a `read_committed` client."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from itertools import chain
from typing import Any

import confluent_kafka
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException

from ..errors import Interrupted
from ..ingest.schema_registry import with_frame
from ..records import Batch, Envelope, Offsets
from ..waiting import Interval
from .cluster import Cluster, TopicPartition, despite_failover, is_lasting

_POLL_S, _MOST_RECORDS = 0.05, 10_000
_OFFSETS_TIMEOUT_S = 10
_GROUP_DENIED = KafkaError.GROUP_AUTHORIZATION_FAILED


class TopicReader:
    """A consumer of some topics. It starts to read at `seek` or, in a `group`, at once.

    Attributes:
        firsts, ends: The offsets at which the partitions began and ended when it was made.
        offsets: The next offset of each partition that it reads.
        skip: Some headers. A record that carries any is passed over.
    """

    def __init__(self, cluster: Cluster, topics: Collection[str], group: str | None = None) -> None:
        self.offsets: Offsets = {}
        self.skip: set[tuple[str, bytes]] = set()
        self._cluster, self._topics, self._group = cluster, topics, group
        self._refusal: KafkaError | None = None
        self._connect()
        if group:
            self._consumer.subscribe(list(topics))

    def offsets_at(
        self, time_ms: int, timeout_s: float = _OFFSETS_TIMEOUT_S
    ) -> dict[TopicPartition, int]:
        """Ask for each partition's first offset from a time on, or for one of its two ends."""
        wanted = [confluent_kafka.TopicPartition(*tp, time_ms) for tp in self.partitions]
        with self._cluster.translating_errors():
            found = self._consumer.offsets_for_times(wanted, timeout_s)
            for error in filter(None, (each.error for each in found)):
                raise KafkaException(error)
        return {TopicPartition(each.topic, each.partition): each.offset for each in found}

    def seek(self, starts: Mapping[TopicPartition, int]) -> None:
        """Read just these partitions. One whose offset Kafka does not hold is read whole."""
        assignment = []
        for tp, start in starts.items():
            start = start if self.firsts[tp] <= start <= self.ends[tp] else self.firsts[tp]
            self.offsets.setdefault(tp.topic, {})[tp.partition] = start
            assignment.append(confluent_kafka.TopicPartition(*tp, start))
        self._consumer.assign(assignment)

    def fetch(self, wait_s: float = _POLL_S) -> list[Batch]:
        """Fetch what comes within `wait_s`. The library itself waits out an outage."""
        batches: dict[tuple[str, int], Any] = {}
        with self._cluster.translating_errors():
            records = self._consumer.consume(_MOST_RECORDS, wait_s)
        for record in records:
            place, error = (record.topic(), record.partition()), record.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                self._note(error)
                continue
            self.offsets.setdefault(place[0], {})[place[1]] = record.offset() + (not error)
            if not error and self.skip.isdisjoint(headers := record.headers() or ()):
                batch = batches.get(place) or batches.setdefault(place, Batch(*place, [], [], []))
                batch.offsets.append(record.offset())
                batch.values.append(with_frame(record.value(), headers))
                batch.envelopes.append(Envelope(record.key(), headers, record.timestamp()[1]))
        return list(batches.values())

    def fetches(self, *, follow: bool = False) -> Iterator[list[Batch]]:
        """Fetch until the partitions have been read to their `ends` or, to `follow`, for ever.

        Raises:
            BrokerError: If the broker refuses the reader or, unless it follows, has gone away.
        """
        checks = Interval(_OFFSETS_TIMEOUT_S)
        while follow or not self.has_reached_ends():
            refusal, self._refusal = self._refusal, None
            if refusal:
                with self._cluster.translating_errors():
                    raise KafkaException(refusal)
            yield self.fetch()
            if not follow and checks.is_due():
                self._cluster.partitions(*self._topics)

    def commit(self) -> None:
        """Commit the group's offsets, up to the last fetch."""
        with self._cluster.translating_errors():
            try:
                self._consumer.commit(asynchronous=False)
            except KafkaException as error:
                if error.args[0].code() != KafkaError._NO_OFFSET:  # its partitions were taken away
                    raise

    def close(self) -> None:
        self._consumer.close()

    @despite_failover
    def _connect(self) -> None:
        self.partitions = self._cluster.partitions(*self._topics)
        self._consumer = self._cluster.consumer(self._group)
        try:
            self.firsts, self.ends = self.offsets_at(OFFSET_BEGINNING), self.offsets_at(OFFSET_END)
        except BaseException:
            self.close()
            raise

    def _note(self, error: KafkaError) -> None:
        """Keep an error that will not pass. With no group, the library still asks after one."""
        if is_lasting(error) and (self._group or error.code() != _GROUP_DENIED):
            self._refusal = error

    def has_reached_ends(self) -> bool:
        assigned = [TopicPartition(tp.topic, tp.partition) for tp in self._consumer.assignment()]
        return bool(assigned) and all(
            self.offsets.get(tp.topic, {}).get(tp.partition, -1) >= self.ends.get(tp, 0)
            for tp in assigned
        )


def values_of(batches: list[Batch]) -> list[bytes]:
    """The batches' values, without tombstones."""
    return [value for batch in batches for value in batch.values if value]


def read(cluster: Cluster, topic: str, *, back: int, follow: bool) -> Iterator[list[bytes]]:
    """Yield a topic's values in batches, from `back` offsets before each partition's end.

    Without `follow`, it stops where the topic ended when it began.
    """
    return filter(None, map(values_of, _fetches(cluster, topic, back, follow=follow)))


def newest(cluster: Cluster, topic: str, back: int) -> list[Batch]:
    """The messages within `back` offsets of each partition's end, with their envelopes."""
    return [batch for batches in _fetches(cluster, topic, back, follow=False) for batch in batches]


def _fetches(cluster: Cluster, topic: str, back: int, *, follow: bool) -> Iterator[list[Batch]]:
    with closing(TopicReader(cluster, [topic])) as reader:
        reader.seek({tp: end - back for tp, end in reader.ends.items()})
        yield from reader.fetches(follow=follow)


def last_value(cluster: Cluster, topic: str, partition: int) -> bytes | None:
    """The last committed value in a partition."""
    with closing(TopicReader(cluster, [topic])) as reader:
        return last_record(reader, TopicPartition(topic, partition))[1]


def last_record(
    reader: TopicReader, partition: TopicPartition, *, tombstones: bool = False
) -> tuple[bytes | None, bytes | None]:
    """The key and the value of a partition's last committed record, without reading all of it."""
    if partition not in reader.ends:
        raise Interrupted(f"The partition {partition.partition} of {partition.topic} is not there.")
    first, start, step, last = reader.firsts[partition], reader.ends[partition], 8, None
    # The last offsets may all be transaction markers and aborted records.
    while last is None and start > first:
        start, step = max(first, start - step), step * 8
        reader.seek({partition: start})
        for batch in chain.from_iterable(reader.fetches()):
            for envelope, value in zip(batch.envelopes, batch.values, strict=True):
                last = (envelope.key, value) if value or tombstones else last
    return last or (None, None)


@despite_failover
def offsets_at(cluster: Cluster, topics: list[str], time_ms: float) -> Offsets:
    """The first offsets written at or after a time. −∞ gives the earliest, and +∞ the latest."""
    with closing(TopicReader(cluster, topics)) as reader:
        found = reader.ends if time_ms > 0 else reader.firsts
        if 0 < time_ms < math.inf:
            found |= {tp: n for tp, n in reader.offsets_at(int(time_ms)).items() if n >= 0}
    return {t: {tp.partition: n for tp, n in found.items() if tp.topic == t} for t in topics}
