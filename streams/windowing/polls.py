"""What a fetch from Kafka brings."""

from bisect import bisect_left
from dataclasses import dataclass, replace

from ..serde.decoding import Batch

# Topic, then partition, to the offset of the next message.
Offsets = dict[str, dict[int, int]]


@dataclass(frozen=True, slots=True)
class Poll:
    """One fetch, where it left the reader, and where the partitions ended *after* it."""

    batches: list[Batch]
    positions: Offsets
    ends: Offsets
    now_s: float  # how long the reader has been listening; an outage does not count
    wall_time: int  # ticks

    def after(self, offsets: Offsets) -> "Poll":
        """What is in it for one of several readers, which follows `offsets` and no others."""
        batches = []
        for batch in self.batches:
            if (offset := offsets[batch.topic].get(batch.partition)) is not None:
                first = bisect_left(batch.offsets, offset)
                if values := batch.values[first:]:
                    batches.append(replace(batch, offsets=batch.offsets[first:], values=values))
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
    """From where one consumer must fetch to serve them all."""
    merged: Offsets = {}
    for reader in readers:
        for topic, partitions in reader.items():
            known = merged.setdefault(topic, {})
            known |= {p: min(offset, known.get(p, offset)) for p, offset in partitions.items()}
    return merged
