"""The result of one fetch from Kafka."""

from bisect import bisect_left
from collections.abc import Collection
from dataclasses import dataclass, replace

from ..serde.messages import Batch

# Topic, then partition, to the offset of the next message.
Offsets = dict[str, dict[int, int]]


@dataclass(frozen=True, slots=True)
class Poll:
    """One fetch from the input topics.

    Attributes:
        batches: The messages, by partition.
        positions: The consumer's next offsets.
        ends: The partitions' end offsets, as requested *after* the fetch.
        now_s: The seconds for which the consumer has been listening. An outage does not count.
        wall_time: The wall clock, in microseconds since the epoch.
        held_back: The partitions that have records past their `ends`, in an open transaction.
    """

    batches: list[Batch]
    positions: Offsets
    ends: Offsets
    now_s: float
    wall_time: int
    held_back: Collection[tuple[str, int]] = ()

    def drained(self, topic: str) -> set[int]:
        """The partitions of a topic that have been read to their ends, with nothing held back."""
        return {
            partition
            for partition, end in self.ends[topic].items()
            if self.positions[topic][partition] >= end and (topic, partition) not in self.held_back
        }

    def short_of(self, ends: Offsets) -> set[tuple[str, int]]:
        """The partitions that have yet to be read to some `ends`."""
        return {
            (topic, partition)
            for topic, partitions in ends.items()
            for partition, end in partitions.items()
            if self.positions[topic][partition] < end
        }

    def count(self, topic: str) -> int:
        """The messages that the poll has brought from a topic."""
        return sum(len(batch.offsets) for batch in self.batches if batch.topic == topic)

    def lag(self, topic: str) -> int:
        """The offsets of a topic that are yet to be read."""
        return sum(max(end - self.positions[topic][p], 0) for p, end in self.ends[topic].items())

    def after(self, offsets: Offsets) -> "Poll":
        """The part of the poll that is new to one shard: its partitions, from its `offsets` on."""
        batches = []
        for batch in self.batches:
            if (offset := offsets[batch.topic].get(batch.partition)) is not None:
                first = bisect_left(batch.offsets, offset)
                if first < len(batch.offsets):
                    batches.append(batch[first:])
        return replace(
            self,
            batches=batches,
            positions={
                topic: {p: max(offset, self.positions[topic][p]) for p, offset in each.items()}
                for topic, each in offsets.items()
            },
            ends={t: {p: self.ends[t][p] for p in each} for t, each in offsets.items()},
        )


def earliest_of(*readers: Offsets) -> Offsets:
    """The offsets from which one consumer must fetch to serve several shards."""
    merged: Offsets = {}
    for reader in readers:
        for topic, partitions in reader.items():
            known = merged.setdefault(topic, {})
            known |= {p: min(offset, known.get(p, offset)) for p, offset in partitions.items()}
    return merged
