"""Follows every partition of some topics, in no group, and knows whether it has caught up."""

import time
from collections.abc import Collection, Mapping
from typing import Any

from kafka.structs import TopicPartition

from ..serde.decoding import Batch
from ..windowing.polls import Offsets
from .cluster import Cluster

_POLL_MS = 50
_ENDS_EVERY_S = 0.5
_ENDS_TIMEOUT_MS = 3_000
_PARTITIONS_EVERY_S = 60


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
        self._consumer: Any = cluster.consumer(auto_offset_reset="earliest")
        try:
            with cluster.translating_errors():
                self._consumer.assign(self._partitions)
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
        consumer = self._consumer
        with self._cluster.translating_errors():
            waited_s = time.monotonic() - self.asked_s
            if waited_s > (10 if self.behind else 1) * _ENDS_EVERY_S:
                self._ask_for_ends()
            consumer.resume(*(consumer.paused() - set(paused)))
            consumer.pause(*paused)
            batches = []
            for tp, records in consumer.poll(_POLL_MS).items():
                kept = [each for each in records if self._skip not in each.headers]
                offsets, values = [each.offset for each in kept], [each.value for each in kept]
                batches += [Batch(tp.topic, tp.partition, offsets, values)] if kept else []
            for tp in self._partitions:  # which may have passed a transaction's markers too
                if (position := consumer.position(tp, _ENDS_TIMEOUT_MS)) is not None:
                    self._offsets[tp.topic][tp.partition] = position
        return batches

    def close(self) -> None:
        self._consumer.close(timeout_ms=1_000)

    def _ask_for_ends(self) -> None:
        asked_s = time.monotonic()
        self._ends = self._consumer.end_offsets(self._partitions, _ENDS_TIMEOUT_MS)
        self.asked_s = asked_s

    def _seek(self, backlog: Mapping[str, int]) -> None:
        firsts = self._consumer.beginning_offsets(self._partitions, _ENDS_TIMEOUT_MS)
        for tp in self._partitions:
            known, first, end = self._offsets.setdefault(tp.topic, {}), firsts[tp], self._ends[tp]
            if not first <= known.get(tp.partition, -1) <= end:
                share = sum(each.topic == tp.topic for each in self._partitions)
                back = -(-backlog[tp.topic] // share) if tp.topic in backlog else end
                known[tp.partition] = max(first, end - back)
            self._consumer.seek(tp, known[tp.partition])
