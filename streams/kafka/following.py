"""Follows every partition of some topics, in no group, and knows whether it has caught up."""

import time
from collections.abc import Collection, Mapping
from typing import Any

import confluent_kafka
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException
from kafka.structs import TopicPartition

from ..serde.messages import Batch, Envelope
from ..serde.registry.frames import with_frame
from ..windowing.polls import Offsets
from .cluster import Cluster
from .native import options_for, translating_errors

_POLL_S, _MOST_RECORDS = 0.05, 10_000
_ENDS_EVERY_S = 0.5
_ENDS_TIMEOUT_S = 3
_PARTITIONS_EVERY_S = 60
_OPTIONS = {
    "group.id": "deftstream.unused",  # the library wants a name, though it never joins
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "isolation.level": "read_committed",
    "auto.offset.reset": "earliest",
    "enable.partition.eof": True,  # whose offset is past any markers of transactions
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 50,
}


class TopicFollower:
    """A consumer that starts at `offsets`, and moves them on as it reads.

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
        self._cluster, self._topics, self._offsets, self._skip = cluster, topics, offsets, skip
        self._partitions, self._listed_s = cluster.partitions(*topics), time.monotonic()
        self._paused: set[TopicPartition] = set()
        self._consumer: Any = confluent_kafka.Consumer(options_for(cluster) | _OPTIONS)
        try:
            with translating_errors(cluster):
                self._consumer.poll(0)  # which is when the library asks for an OAuth token
                self._ask_for_ends()
                self._seek(backlog)
        except BaseException:
            self.close()
            raise

    @property
    def behind(self) -> set[TopicPartition]:
        """The partitions that have not been read to the ends that they had at `asked_s`."""
        return {tp for tp, end in self._ends.items() if self._offsets[tp.topic][tp.partition] < end}

    @property
    def has_new_partitions(self) -> bool:
        """Whether a topic has been widened. Kafka is asked about once a minute."""
        if time.monotonic() - self._listed_s < _PARTITIONS_EVERY_S:
            return False
        self._listed_s = time.monotonic()
        return self._cluster.partitions(*self._topics) != self._partitions

    def poll(self, paused: Collection[TopicPartition] = ()) -> list[Batch]:
        """Fetch what is new, but not from the `paused` partitions."""
        batches: dict[tuple[str, int], Any] = {}
        with translating_errors(self._cluster):
            waited_s = time.monotonic() - self.asked_s
            if waited_s > (10 if self.behind else 1) * _ENDS_EVERY_S:
                self._ask_for_ends()
            self._pause(set(paused))
            for record in self._consumer.consume(_MOST_RECORDS, _POLL_S):
                place, error = (record.topic(), record.partition()), record.error()
                # Any lasting error shows when the ends are asked for.
                if not error or error.code() == KafkaError._PARTITION_EOF:
                    self._offsets[place[0]][place[1]] = record.offset() + (not error)
                headers = () if error else record.headers() or ()
                if not error and self._skip not in headers:
                    batch = batches.get(place) or batches.setdefault(
                        place, Batch(*place, [], [], [])
                    )
                    batch.offsets.append(record.offset())
                    batch.values.append(with_frame(record.value(), headers))
                    batch.envelopes.append(Envelope(record.key(), headers, record.timestamp()[1]))
        return list(batches.values())

    def close(self) -> None:
        self._consumer.close()

    def _pause(self, paused: set[TopicPartition]) -> None:
        if paused != self._paused:
            self._consumer.resume(
                [confluent_kafka.TopicPartition(*tp) for tp in self._paused - paused]
            )
            self._consumer.pause(
                [confluent_kafka.TopicPartition(*tp) for tp in paused - self._paused]
            )
            self._paused = paused

    def _ask_for_ends(self) -> None:
        asked_s = time.monotonic()
        self._ends = self._offsets_at(OFFSET_END)
        self.asked_s = asked_s

    def _offsets_at(self, end: int) -> dict[TopicPartition, int]:
        wanted = [confluent_kafka.TopicPartition(*tp, end) for tp in self._partitions]
        found = self._consumer.offsets_for_times(wanted, _ENDS_TIMEOUT_S)
        if errors := [each.error for each in found if each.error]:
            raise KafkaException(errors[0])
        return {TopicPartition(each.topic, each.partition): each.offset for each in found}

    def _seek(self, backlog: Mapping[str, int]) -> None:
        firsts, starts = self._offsets_at(OFFSET_BEGINNING), []
        for tp in self._partitions:
            known, first, end = self._offsets.setdefault(tp.topic, {}), firsts[tp], self._ends[tp]
            if not first <= known.get(tp.partition, -1) <= end:
                share = sum(each.topic == tp.topic for each in self._partitions)
                back = -(-backlog[tp.topic] // share) if tp.topic in backlog else end
                known[tp.partition] = max(first, end - back)
            starts.append(confluent_kafka.TopicPartition(*tp, known[tp.partition]))
        self._consumer.assign(starts)
