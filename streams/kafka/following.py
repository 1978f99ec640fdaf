"""Follows every partition of some topics, in no group, and knows whether it has caught up."""

import math
import time
from collections.abc import Collection, Mapping

import confluent_kafka

from ..serde.messages import Batch
from ..waiting import Interval
from ..windowing.polls import Offsets
from .cluster import Cluster, TopicPartition
from .reading import TopicReader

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
        self.offsets, self.skip = offsets, skip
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
