"""A stream's topics, and their messages: one partition's `Batch`, and a whole fetch's `Poll`."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple, Self

import pyarrow as pa

from ..errors import DeftstreamError
from .columns import Input

DEFAULT_STREAM = "deftstream"

Partitioner = Literal["murmur2", "crc32"]
Compression = Literal["none", "gzip", "snappy", "lz4", "zstd"]


@dataclass(frozen=True, slots=True)
class Packing:
    """How a key chooses its partition, and how batches are compressed."""

    partitioner: Partitioner = "murmur2"
    compression: Compression = "lz4"


@dataclass(frozen=True, slots=True)
class Replication:
    """The copies that a topic has, and those that a write must reach. 0 stands for the usual."""

    factor: int = 0
    min_insync: int = 0

    def on(self, brokers: int) -> "Replication":
        """This replication with its numbers filled in, for a cluster of so many brokers."""
        factor = self.factor or max(min(3, brokers), self.min_insync)
        return Replication(factor, self.min_insync or (2 if factor >= 3 else 1))


@dataclass(frozen=True, slots=True)
class Topics:
    """The names of a stream's topics. Each is called `<stream>.<name>` unless it is named here."""

    edges: str = ""
    """Transactions. A topic that is named here is yours: deftstream only reads it."""
    nodes: str = ""
    """Accounts' own features."""
    labels: str = ""
    """Verdicts on transactions and accounts."""
    scores: str = ""
    """Every score."""
    alerts: str = ""
    """The scores that reach the threshold."""
    windows: str = ""
    """A summary of each window."""
    rejected: str = ""
    """Input that could not be used, with the reason."""
    previews: str = ""
    """Early scores, under window.preview_every."""
    retrain: str = ""
    """Requests for a retraining job."""
    checkpoints: str = ""
    """The worker's own record of its progress. It must be compacted."""
    decisions: str = ""
    """Each answer of `serve`, with its edge and its inputs."""
    verdicts: str = ""
    """Labels in deftstream's own form, such as the console's, if [labels.message] maps `labels`."""
    cases: str = ""
    """The alerts that each window adds to a case, and the merges of cases."""
    decided: str = ""
    """Each edge that `serve` has decided, in deftstream's own form, for the worker to score."""
    revisions: str = ""
    """Later scores of payments, as what is known of their neighbours changes."""
    account_scores: str = ""
    """Each account's risk, whenever a close changes it."""
    resolutions: str = ""
    """Analysts' releases and rejections of the payments that `serve` has held."""

    def of(self, stream: str) -> "Topics":
        """A copy in which each empty name has its default for `stream`."""
        return Topics(*(getattr(self, f.name) or f"{stream}.{f.name}" for f in fields(self)))

    @property
    def inputs(self) -> dict[Input, str]:
        return {"edges": self.edges, "nodes": self.nodes, "labels": self.labels}


class InvalidRecord(DeftstreamError):
    """Raised with a `RejectionReason` and a detail for the user."""

    def __str__(self) -> str:
        return f"A record cannot be read: {self.args[1]}"


class Envelope(NamedTuple):
    """What a message has besides its value. The Kafka clients' own records have these names too.

    Attributes:
        timestamp: In milliseconds since the epoch.
    """

    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    timestamp: int | None = None


@dataclass(frozen=True, slots=True)
class ValueColumn(Sequence[bytes | None]):
    """Messages' values in one Arrow array. They become Python objects only if they are read so."""

    array: Any

    @classmethod
    def of(cls, values: Sequence[bytes | None]) -> Self:
        return values if isinstance(values, cls) else cls(pa.array(values, pa.large_binary()))

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, at: Any) -> Any:
        return ValueColumn(self.array[at]) if isinstance(at, slice) else self.array[at].as_py()

    def __iter__(self) -> Iterator[bytes | None]:
        return iter(self.array.to_numpy(zero_copy_only=False).tolist())

    def take(self, positions: Any) -> "ValueColumn":
        return ValueColumn(self.array.take(positions))


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive messages of one partition. `envelopes`, if known, has an `Envelope` for each."""

    topic: str
    partition: int
    offsets: Sequence[int]
    values: Sequence[bytes | None]
    envelopes: Sequence[Any] = ()

    def __getitem__(self, part: slice) -> Self:
        offsets, values, envelopes = self.offsets[part], self.values[part], self.envelopes[part]
        return replace(self, offsets=offsets, values=values, envelopes=envelopes)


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
