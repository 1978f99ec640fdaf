"""Clients on librdkafka, for a process whose GIL is precious: their I/O runs in threads of C."""

import math
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException

from ..errors import BrokerError
from ..records import Batch, Offsets, Packing
from ..waiting import Interval
from .cluster import MAX_REQUEST_BYTES, Cluster, TopicPartition, too_large
from .topic_reader import TopicReader

_SEND_TIMEOUT_MS = 10_000
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_PARTITIONERS = {"murmur2": "murmur2_random", "crc32": "consistent_random"}


class Record(NamedTuple):
    """A record to send. With the partition −1, its key chooses one."""

    topic: str
    value: bytes
    key: bytes
    partition: int = -1


class NativeProducer:
    """Sends batches of records that all carry one header. After an error, make a new one."""

    def __init__(self, cluster: Cluster, header: tuple[str, bytes], packing: Packing) -> None:
        self._cluster, self._headers, self._failures = cluster, [header], []
        self._options = {
            "compression.type": packing.compression,
            "partitioner": _PARTITIONERS[packing.partitioner],
            "batch.size": MAX_REQUEST_BYTES,
            "linger.ms": 1_000,  # `send` flushes
            "message.timeout.ms": _SEND_TIMEOUT_MS,
            "delivery.report.only.error": True,
            "on_delivery": lambda _, message: self._failures.append(message),
        }
        self._producer = self._cluster.producer(self._options)

    def send(self, records: Iterable[Record]) -> None:
        """Send records, and wait until the brokers have them all."""
        with self._cluster.translating_errors():
            for topic, value, key, partition in records:
                self._producer.produce(topic, value, key, partition, headers=self._headers)
            self._producer.flush()
            failed, self._failures = self._failures, []
            for each in failed:
                if each.error().code() not in _TOO_LARGE:
                    raise KafkaException(each.error())
        if failed:
            self._send_in_smaller_batches(failed)

    def _send_in_smaller_batches(self, refused: list[Any]) -> None:
        """Send again what a topic's `max.message.bytes` refused, as librdkafka splits no batch.

        Records that it did take stay ahead of these. The smaller size holds for later sends.
        """
        if self._options["batch.size"] == 1:
            raise BrokerError(f"{too_large(refused[0].topic(), len(refused[0]))}.")
        self._options["batch.size"] = max(1, self._options["batch.size"] // 4)
        self._producer = self._cluster.producer(self._options)
        self.send(Record(m.topic(), m.value(), m.key(), m.partition()) for m in refused)


_ENDS_EVERY_S = 0.5
_ENDS_TIMEOUT_S = 3
_PARTITIONS_EVERY_S = 60


class TopicFollower(TopicReader):
    """A reader that starts at `offsets`, moves them on as it reads, and keeps `ends` current.

    A partition that has no offset, or whose offset Kafka does not hold, is read from its start.

    Args:
        backlog: For some topics, the most records to go back in all, where there is no offset.
        skip: A header. Records that carry it are passed over.

    Raises:
        BrokerError: From any method. Make a new follower from the same `offsets` then.
    """

    def __init__(
        self,
        cluster: Cluster,
        topics: Collection[str],
        offsets: Offsets,
        backlog: Mapping[str, int],
        skip: tuple[str, bytes],
    ) -> None:
        self.asked_s = time.monotonic()
        super().__init__(cluster, topics)
        self.offsets, self.skip = offsets, {skip}
        self._listings = Interval(_PARTITIONS_EVERY_S)
        self._paused: set[TopicPartition] = set()
        self.seek({tp: self._start_of(tp, backlog) for tp in self.partitions})

    @property
    def behind(self) -> set[TopicPartition]:
        """The partitions that have not been read to the ends that they had at `asked_s`."""
        return {tp for tp, end in self.ends.items() if self.offsets[tp.topic][tp.partition] < end}

    @property
    def has_new_partitions(self) -> bool:
        """Whether a topic has been widened. Kafka is asked about once a minute."""
        return (
            self._listings.is_due() and self._cluster.partitions(*self._topics) != self.partitions
        )

    def poll(self, paused: Collection[TopicPartition] = ()) -> list[Batch]:
        """Fetch what is new, but not from the `paused` partitions."""
        now_s = time.monotonic()
        if now_s - self.asked_s > (10 if self.behind else 1) * _ENDS_EVERY_S:
            self.ends = self.offsets_at(confluent_kafka.OFFSET_END, _ENDS_TIMEOUT_S)
            self.asked_s = now_s
        if (paused := set(paused)) != self._paused:
            with self._cluster.translating_errors():
                self._consumer.resume(_native(self._paused - paused))
                self._consumer.pause(_native(paused - self._paused))
            self._paused = paused
        return self.fetch()

    def _start_of(self, tp: TopicPartition, backlog: Mapping[str, int]) -> int:
        known = self.offsets.get(tp.topic, {}).get(tp.partition, -1)
        if tp.topic not in backlog or self.firsts[tp] <= known <= self.ends[tp]:
            return known
        share = sum(each.topic == tp.topic for each in self.partitions)
        return self.ends[tp] - math.ceil(backlog[tp.topic] / share)


def _native(partitions: set[TopicPartition]) -> list[confluent_kafka.TopicPartition]:
    return [confluent_kafka.TopicPartition(*each) for each in partitions]
