"""The names of a stream's topics, and how messages are put into them."""

from dataclasses import dataclass, fields
from typing import Literal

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
        """The same with its numbers filled in, for a cluster of so many brokers."""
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

    def of(self, stream: str) -> "Topics":
        """A copy in which each empty name has its default for `stream`."""
        return Topics(*(getattr(self, f.name) or f"{stream}.{f.name}" for f in fields(self)))

    @property
    def inputs(self) -> dict[Input, str]:
        return {"edges": self.edges, "nodes": self.nodes, "labels": self.labels}
