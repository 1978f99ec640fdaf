"""The `[kafka]` section of the config file."""

import re
from dataclasses import dataclass

from ...streams.kafka.security import Security
from ...streams.records.topics import Compression, Packing, Partitioner, Replication


@dataclass(frozen=True, slots=True)
class Kafka(Security):
    """Where the cluster is, and how to sign in to it."""

    bootstrap: str = ""
    """Brokers as host:port, with commas between. Empty: the one that `deftstream up` starts."""
    partitions: int = 4
    """For the topics that deftstream creates."""
    replication_factor: int = 0
    """For those topics too. 0: three, or as many as there are brokers."""
    min_insync_replicas: int = 0
    """Likewise: the copies that a write must reach. 0: two, if there are three replicas."""
    partitioner: Partitioner = "murmur2"
    """For outputs: "murmur2", as in Java, or "crc32"."""
    compression: Compression = "lz4"
    """For outputs: "lz4", "zstd", "gzip", "snappy" or "none"."""
    session_timeout: str = "10s"
    """How long a dead worker keeps its partitions. By default, brokers refuse less than 6s."""

    def __post_init__(self) -> None:
        Security.__post_init__(self)
        if not 0 < self.partitions <= 10_000:
            raise ValueError("partitions must be between 1 and 10,000")
        if min(self.replication_factor, self.min_insync_replicas) < 0:
            raise ValueError("replication_factor and min_insync_replicas must be 0 or more")
        if 0 < self.replication_factor < self.min_insync_replicas:
            raise ValueError("min_insync_replicas must be at most replication_factor")
        servers = self.bootstrap.split(",") if self.bootstrap else []
        if not all(re.fullmatch(r"\s*([\w.-]+|\[[\w:]+\])(:\d{1,5})?\s*", s) for s in servers):
            raise ValueError('bootstrap must look like "host:9092" or "one:9092,two:9092"')

    @property
    def replication(self) -> Replication:
        return Replication(self.replication_factor, self.min_insync_replicas)

    @property
    def output_packing(self) -> Packing:
        return Packing(self.partitioner, self.compression)
