"""The sections of the config file. A field's docstring becomes its comment there."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from ...models.core import FitSettings, TreeSettings
from ...streams.kafka import Security
from ...streams.records import DEFAULT_STREAM, Compression, Packing, Partitioner, Replication


@dataclass(frozen=True, slots=True)
class Split:
    """A split in time: the first `train` windows, the next `validation`, and the rest to test.

    Empty windows count.
    """

    train: int
    validation: int

    @classmethod
    def parse(cls, text: str) -> "Split":
        match = re.fullmatch(r"\s*0*([1-9]\d{0,11})\s*/\s*0*([1-9]\d{0,11})\s*", text)
        if match is None:
            raise ValueError(f'{text!r} is not two positive numbers of windows, such as "70/10"')
        return cls(int(match[1]), int(match[2]))

    @classmethod
    def of_all(cls, windows: int, *, test: bool) -> "Split":
        """The default for so many windows: a fifth each for validation and any test."""
        fifth = max(windows // 5, 1)
        return cls(max(windows - fifth - test * fifth, 1), fifth)

    def __str__(self) -> str:
        return f"{self.train}/{self.validation}"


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


@dataclass(frozen=True, slots=True)
class Stream:
    """The stream's name, and what it scores."""

    name: str = DEFAULT_STREAM
    """Names the topics, the consumer group and the registered model."""
    task: Literal["edge", "node", "link"] = "edge"
    """What is scored: each "edge", each "node" of each window or, offline, each "link" to come."""
    source: str = ""
    """The dataset that these settings are for, if any. Others are refused."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", self.name):
            raise ValueError("name may hold only letters, digits, dots, dashes and underscores")


@dataclass(frozen=True, slots=True)
class Windows:
    """How event time is cut into windows, and when they close."""

    length: str | int = "1d"
    """A duration (us, ms, s, m, h, d), or steps. Fixed once the home holds data."""
    origin: datetime | int | float = datetime(1970, 1, 1, tzinfo=UTC)
    """Where window 0 starts. Fixed once the home holds data."""
    grace: str | int = "0s"
    """How long a window stays open after its end, for edges that come out of order."""
    late: Literal["score", "reject"] = "score"
    """An edge whose window has closed: "score" it in the oldest open one, or "reject" it."""
    idle_timeout: str = "10s"
    """How long a silent partition holds the windows open."""
    future_tolerance: str | int = "1h"
    """A record this far ahead of the clock, or of its partition's last step, is rejected."""
    sharding: Literal["none", "partition"] = "none"
    """With "partition", each edge partition is a graph of its own. Fixed once there is data."""
    max_open: int = 32
    """A partition that has run ahead by this many windows with edges in them waits."""
    max_edges: int = 1_000_000
    """A larger window is scored in parts of about equal size."""
    preview_every: str = ""
    """How often the open window's new edges get an early score, such as "200ms". Empty: never."""

    def __post_init__(self) -> None:
        if self.max_open < 1 or self.max_edges < 1:
            raise ValueError("max_open and max_edges must be at least 1")


@dataclass(frozen=True, slots=True)
class HistorySection:
    """What is remembered between windows, and which features new models get."""

    features: Literal["v3", "v2", "v1", "paper"] = "v3"
    """What new models see: the feature set "v3", "v2" or "v1", or the "paper"'s degrees."""
    half_lives: tuple[float, ...] = (1, 7, 30)
    """Set 1's half-lives, in windows, for an account's counts of edges, amounts and labels."""
    label_horizon: str | int = "180d"
    """How long an edge is remembered, so that its label counts and a repeat of it does not."""
    evict_after: str | int = "180d"
    """How long an idle account is remembered. At least label_horizon."""

    def __post_init__(self) -> None:
        if not self.half_lives or not all(0 < each < float("inf") for each in self.half_lives):
            raise ValueError("half_lives must be one or more positive numbers")


@dataclass(frozen=True, slots=True)
class Train(FitSettings):
    """How `train` and retraining jobs fit a model."""

    split: str = ""
    """As "A/B": A windows to train on, then B to validate on. Empty: a fifth to validate on."""


@dataclass(frozen=True, slots=True)
class Arrival(TreeSettings):
    """The trees that score a payment as it arrives, which are fitted beside the window's model."""

    FEATURES_OF_A_TREE = 0.3
    FEATURES_OF_A_SPLIT = 1.0
    MAX_LICIT = 100_000

    depth: int = 4
    """The greatest depth of a tree."""
    enabled: bool = True
    """Whether new models get an arrival model. It needs the edge task and feature set 2 or 3."""


@dataclass(frozen=True, slots=True)
class Reasons:
    """How many reasons alerts carry."""

    per_alert: int = 3
    """The most reasons that an alert's record carries. 0: none, at no cost."""
    max_share: float = 0.01
    """The share of a window's scores that get reasons, the highest first. 500 always do."""

    def __post_init__(self) -> None:
        if self.per_alert < 0 or not 0 <= self.max_share <= 1:
            raise ValueError("per_alert must be 0 or more, and max_share between 0 and 1")


@dataclass(frozen=True, slots=True)
class Rules:
    """Where the rules are."""

    file: str = "rules.toml"
    """The file of rules, from the home, read again when it changes. If named, it must exist."""
    source: Literal["auto", "file"] = "auto"
    """With "auto", the console's rules hold once it has released any. With "file", never."""


@dataclass(frozen=True, slots=True)
class Cases:
    """Which alerts are gathered into one case."""

    span: str | int = "14d"
    """How long after its last alert an account or a link still ties a new alert to a case."""
    hub_counterparties: int = 100
    """An account with so many payers or payees, or a link with so many users, ties nothing."""
    max_alerts: int = 500
    """A case with so many alerts is full, and the next one opens another."""

    def __post_init__(self) -> None:
        if self.hub_counterparties < 1 or not 1 <= self.max_alerts <= 1_000:
            raise ValueError("hub_counterparties must be at least 1, and max_alerts 1 to 1,000")


@dataclass(frozen=True, slots=True)
class Runtime:
    """Where models run, where history is held, and how a worker follows the registry."""

    device: str = "auto"
    """With "auto", CUDA where there is one. Or "cpu", "cuda" or "cuda:N"."""
    memory: str | int = "1GB"
    """The memory that history may take in a process. The rest is on disk."""
    disk: str = ""
    """The local folder for the rest. Empty: state/ in the home."""
    follow_every: str = "2s"
    """How often a worker asks MLflow which versions are the champion and the challenger."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", self.device):
            raise ValueError('device must be "auto", "cpu", "cuda" or "cuda:N"')
        if self.memory_bytes < 10**6:
            raise ValueError(
                f'memory must be a size of at least 1MB, such as "4GB" or "512MiB", '
                f"not {self.memory!r}"
            )

    @property
    def memory_bytes(self) -> int:
        """`memory` as a number of bytes, or 0 if it is no size. GB is 10⁹, and GiB is 2³⁰."""
        size = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(self.memory).lower())
        if size is None:
            return 0
        number, prefix, binary = size.groups()
        return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))


@dataclass(frozen=True, slots=True)
class MetricsSection:
    """Where a worker serves its metrics and probes."""

    listen: str = ""
    """host:port for a worker's metrics and probes, or "off". Empty: 127.0.0.1:9464 if free."""

    def __post_init__(self) -> None:
        well_formed = re.fullmatch(
            r"([\w.-]{1,253}|\[[0-9a-fA-F:]+\]):(\d{1,5})", self.listen, re.A
        )
        if self.listen not in ("", "off") and not (well_formed and int(well_formed[2]) < 1 << 16):
            raise ValueError('listen must look like "127.0.0.1:9464", or be "off"')

    @property
    def address(self) -> tuple[str, int] | None:
        host, _, port = self.listen.rpartition(":")
        return (host.strip("[]"), int(port)) if host else None


@dataclass(frozen=True, slots=True)
class Storage:
    """Where the archive and MLflow are, and how long windows are kept."""

    archive: str = ""
    """A folder, or a URI that pyarrow.fs understands. Empty: archive/ in the home."""
    retention: str | int = ""
    """How long the archive keeps a window at least, in event time. Empty: for ever."""
    snapshots: int = 24
    """The most snapshots of history to keep besides the latest, from which old windows replay."""
    mlflow: str = ""
    """MLflow's tracking URI. Empty: a SQLite store in the home."""

    def __post_init__(self) -> None:
        if not 0 <= self.snapshots <= 100:
            raise ValueError("snapshots must be between 0 and 100")
