"""The sections of the config file. A field's docstring becomes its comment there."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from ...models.core.settings import FitSettings, TreeSettings
from ...streams.kafka.security import Security
from ...streams.records.limits import MAX_FEATURES
from ...streams.records.times import TimeUnit
from ...streams.records.topics import DEFAULT_STREAM, Compression, Packing, Partitioner, Replication
from ...streams.serde.mapping import EDGE_FIELDS, Conventions, FieldMapping, NodeMapping
from .labels import EdgeFile
from .locating import SettingError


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
    partitioner: Literal["", Partitioner] = ""
    """For outputs: "murmur2", as in Java, or "crc32". Empty: as so far; murmur2 in a new stream."""
    compression: Literal["", Compression] = ""
    """For outputs: "lz4", "zstd", "gzip", "snappy" or "none". Empty: as so far; lz4 if new."""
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

    def packing(self, so_far: Packing) -> Packing:
        """How to send outputs, given how the stream has sent them."""
        return Packing(
            self.partitioner or so_far.partitioner, self.compression or so_far.compression
        )


@dataclass(frozen=True, slots=True)
class Message(FieldMapping):
    """Where a message on the edge topic has each field, and how it gives times."""

    time_unit: TimeUnit = "auto"
    """Of times that are numbers: "s", "ms", "us", "ns", "excel" days, "step"; "auto": by size."""
    timezone: str = ""
    """The zone of times that name none, such as "Europe/Paris". Empty: the file's, or else UTC."""


@dataclass(frozen=True, slots=True)
class Edges:
    """An edge's own features and links, and how edges are read from a topic and from a file."""

    features: tuple[str, ...] = ()
    """The numbers in an edge's `features` that the model sees."""
    categories: tuple[str, ...] = ()
    """The categories in an edge's `features` that the model sees."""
    links: tuple[str, ...] = ()
    """The ids in an edge's `links` that tie it to other edges, such as ["device", "ip"]."""
    required: tuple[str, ...] = ()
    """Which of "amount", the features and the links an edge is refused without."""
    rates: dict[str, float] = field(default_factory=dict)
    """What a unit of each currency is worth in your own: {EUR = 1, GBP = 1.17}. See `currency`."""
    normalise_ids: bool = False
    """Whether ids that differ only in form, as 0xAB and 0xab, are one. Fixed once there is data."""
    message: Message = field(default_factory=Message)
    file: EdgeFile = field(default_factory=EdgeFile)

    @property
    def conventions(self) -> Conventions:
        return Conventions(self.normalise_ids, self.required, self.rates)

    def __post_init__(self) -> None:
        if unknown := set(self.required) - {
            "amount",
            *self.features,
            *self.categories,
            *self.links,
        }:
            raise ValueError(
                f"required names {min(unknown)!r}, which is no amount, feature or link"
            )
        if not all(0 < rate < 1e30 for rate in self.rates.values()):
            raise ValueError("rates must be positive numbers")
        if bool(self.rates) != bool(self.message.currency or self.file.currency):
            raise ValueError(
                "rates (init --rates) and a currency under [edges.file] or [edges.message] "
                "(init --currency) need each other"
            )
        if unused := self.message.features.keys() - {*self.features, *self.categories}:
            raise ValueError(
                f"message.features places {min(unused)!r}, which is in neither features nor "
                "categories"
            )
        for n, name in enumerate(self.links):
            if problem := self._link_problem(name, earlier=self.links[:n]):
                raise SettingError(("edges", "links", n), f"edges.links: {name!r} {problem}.")
        for section, placed in (("message", self.message.links), ("file", self.file.links)):
            if unused := placed.keys() - set(self.links):
                raise SettingError(
                    ("edges", section, "links", min(unused)),
                    f"edges.{section}.links places {min(unused)!r}. Add it to edges.links.",
                )

    def _link_problem(self, name: str, earlier: tuple[str, ...]) -> str | None:
        if not name.strip():
            return 'is empty. Give the link a name, such as "device"'
        if name in earlier:
            return "is listed twice. Remove one"
        if name in EDGE_FIELDS:
            return (
                "is a field of every edge. Give the link another name, and place it with "
                "edges.message.links or edges.file.links"
            )
        for key, names in (("features", self.features), ("categories", self.categories)):
            if name in names:
                return f"is in edges.{key} too. Remove it from one of them"
        return None


@dataclass(frozen=True, slots=True)
class Nodes:
    """An account's own features."""

    features: tuple[str, ...] | int = ()
    """The numbers in a node's `features` that the model sees: their names, or how many."""
    categories: tuple[str, ...] = ()
    """The categories in a node's `features` that the model sees."""
    message: NodeMapping = field(default_factory=NodeMapping)

    def __post_init__(self) -> None:
        named = () if isinstance(self.features, int) else self.features
        if unused := self.message.features.keys() - {*named, *self.categories}:
            raise ValueError(
                f"message.features places {min(unused)!r}, which is in neither features nor "
                "categories"
            )
        if isinstance(self.features, int) and not 0 <= self.features <= MAX_FEATURES:
            raise ValueError(f"features must count between 0 and {MAX_FEATURES:,}")


@dataclass(frozen=True, slots=True)
class History:
    """What is remembered between windows, and which features new models get."""

    features: Literal["history", "v1", "paper"] = "history"
    """What new models see: "history" (feature set 2), set 1 as "v1", or the "paper"'s degrees."""
    half_lives: tuple[float, ...] = (1, 7, 30)
    """Set 1's half-lives, in windows, for an account's counts of edges, amounts and labels."""
    label_horizon: str | int = "60d"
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

    depth: int = 4
    """The greatest depth of a tree."""
    feature_share: float = 1.0
    """The share of features that a split chooses from."""
    tree_feature_share: float = 0.3
    """The share of features that a whole tree sees. `feature_share` is a share of those."""
    max_licit: int = 100_000
    """Of more licit rows than this, the trees are grown on a sample."""
    enabled: bool = True
    """Whether new models get an arrival model. It needs the edge task and feature set 2."""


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
    """The file of rules, from the home. It is read again when it changes, and may be missing."""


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
    """Where models run, and how a worker follows the registry."""

    device: str = "auto"
    """With "auto", CUDA where there is one. Or "cpu", "cuda" or "cuda:N"."""
    follow_every: str = "2s"
    """How often a worker asks MLflow which versions are the champion and the challenger."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", self.device):
            raise ValueError('device must be "auto", "cpu", "cuda" or "cuda:N"')


@dataclass(frozen=True, slots=True)
class Metrics:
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
class Serve:
    """Where `serve` listens, who may call it, and what it does with the edges that it decides."""

    host: str = "127.0.0.1"
    """The address that it listens on. Any but loopback needs a token."""
    port: int = 8720
    """Its port, or 0 for a free one."""
    token_file: str = ""
    """A file that holds the token that callers give as a bearer token: 16 characters or more."""
    token: str = field(default="", repr=False)
    """Refused in this file. Use token_file, or DEFTSTREAM_SERVE__TOKEN."""
    forward: bool = False
    """Whether each decided edge is also sent to the edge topic, for want of another producer."""
    remember: int = 1_000_000
    """For so many of the latest decisions, a retry gets the first answer."""
    max_waiting: int = 256
    """With so many requests waiting, another gets a 503 at once."""
    stale_after: str = "5s"
    """Answers say `stale` once the input topics have not been read to their ends for so long."""
    ready_without_kafka: bool = False
    """Whether /readyz passes if Kafka is away at the start, so that it has never caught up."""

    def __post_init__(self) -> None:
        if not 0 <= self.port < 1 << 16:
            raise ValueError("port must be between 0 and 65535")
        if self.remember < 1 or self.max_waiting < 1:
            raise ValueError("remember and max_waiting must be at least 1")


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
