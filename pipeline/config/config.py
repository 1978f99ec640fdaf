"""A stream's settings, as plain data."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from ...models.core import DeftSettings, Task, TreeSettings
from ...streams.errors import ConfigError
from ...streams.ingest.files import AccountFile
from ...streams.ingest.schema_registry import RegistrySettings
from ...streams.records import (
    SECOND,
    FeatureNames,
    Input,
    TimeAxis,
    Topics,
    parse_duration,
    zone_named,
)
from ...streams.windowing import WindowSpec
from . import retraining, sections
from .aggregates import AggregateDefinition, AggregateSection, define, feature_set_id
from .fingerprint import Fingerprint, HistoryConfig
from .inputs import Edges, Labels, Nodes
from .lookback import Lookback, SuspectLimits
from .sections import Kafka, Split
from .services import Console, Serve, Webhook

FORMAT_VERSION = 2  # of all that is stored

_T = TypeVar("_T")
_PARSED = (
    "history_config",
    "aggregate_definitions",
    "idle_timeout_s",
    "future_tolerance",
    "retention",
    "case_span",
    "suspect_limits",
    "periods",
    "session_s",
    "follow_every_s",
    "preview_every_s",
    "stale_after_s",
)


@dataclass(frozen=True, slots=True)
class Config:
    """The sections of `deftstream.toml`, and the plain values that follow from them.

    A `Config` that exists is valid: every time and duration is parsed when it is made. It builds
    nothing. Decoders, feature sets and clients are made from it by the packages that use them.
    """

    version: int = FORMAT_VERSION
    """The format of this file."""
    stream: sections.Stream = field(default_factory=sections.Stream)
    window: sections.Windows = field(default_factory=sections.Windows)
    kafka: Kafka = field(default_factory=Kafka)
    schema_registry: RegistrySettings = field(default_factory=RegistrySettings)
    topics: Topics = field(default_factory=Topics)
    edges: Edges = field(default_factory=Edges)
    accounts: AccountFile = field(default_factory=AccountFile)
    nodes: Nodes = field(default_factory=Nodes)
    labels: Labels = field(default_factory=Labels)
    history: sections.HistorySection = field(default_factory=sections.HistorySection)
    model: DeftSettings = field(default_factory=DeftSettings)
    trees: TreeSettings = field(default_factory=TreeSettings)
    arrival: sections.Arrival = field(default_factory=sections.Arrival)
    lookback: Lookback = field(default_factory=Lookback)
    train: sections.Train = field(default_factory=sections.Train)
    reasons: sections.Reasons = field(default_factory=sections.Reasons)
    rules: sections.Rules = field(default_factory=sections.Rules)
    cases: sections.Cases = field(default_factory=sections.Cases)
    drift: retraining.Drift = field(default_factory=retraining.Drift)
    retrain: retraining.Retrain = field(default_factory=retraining.Retrain)
    gate: retraining.Gate = field(default_factory=retraining.Gate)
    runtime: sections.Runtime = field(default_factory=sections.Runtime)
    metrics: sections.MetricsSection = field(default_factory=sections.MetricsSection)
    console: Console = field(default_factory=Console)
    serve: Serve = field(default_factory=Serve)
    webhook: Webhook = field(default_factory=Webhook)
    storage: sections.Storage = field(default_factory=sections.Storage)
    aggregates: tuple[AggregateSection, ...] = ()
    """Your own counts and sums over recent edges, which new models see: one table for each."""

    def __post_init__(self) -> None:
        # Reading a derived value parses the times and durations that it is made of.
        for derived in _PARSED:
            getattr(self, derived)
        self.labels.maturity_ticks(self.axis)
        self.labels.delay_ticks(self.axis)
        if self.history_config.evict_after < self.history_config.label_horizon:
            raise ValueError("history.evict_after must be at least history.label_horizon")
        if len(set(names := astuple(self.topic_names))) < len(names):
            raise ValueError("topics: each needs a name of its own")
        if self.accounts.path and self.stream.task != "edge":
            raise ValueError(
                'accounts gives features to payments, so it needs stream.task = "edge"'
            )
        if self.train.split:
            _at("train.split", Split.parse, self.train.split)

    @property
    def axis(self) -> TimeAxis:
        """Whether times are dates or steps, and how those without a unit or a zone are read."""
        message = self.edges.message
        return TimeAxis(
            message.time_unit, _at("edges.message.timezone", zone_named, message.timezone)
        )

    @property
    def spec(self) -> WindowSpec:
        """Where windows begin and end, in ticks."""
        axis, window = self.axis, self.window
        if not (length := _at("window.length", axis.span, window.length)):
            raise ValueError("window.length must be more than 0")
        origin = _at("window.origin", axis.ticks, window.origin)
        return WindowSpec(length, origin, _at("window.grace", axis.span, window.grace))

    @property
    def edge_features(self) -> FeatureNames:
        """Those of `[edges]`, and then those that `[accounts]` gives each edge."""
        edges, (numbers, categories) = self.edges, self.accounts.feature_names
        looked_up = len(numbers), len(categories)
        return FeatureNames(
            edges.features + numbers, edges.categories + categories, edges.links, looked_up
        )

    @property
    def node_features(self) -> FeatureNames:
        """Features that the config only counts are named by their positions."""
        numbers = self.nodes.features
        if isinstance(numbers, int):
            numbers = tuple(str(n) for n in range(numbers))
        return FeatureNames(numbers, self.nodes.categories)

    @property
    def history_config(self) -> HistoryConfig:
        """All that state and features depend on, with durations as numbers of windows."""
        axis, spec, history = self.axis, self.spec, self.history
        horizon = _at("history.label_horizon", axis.span, history.label_horizon)
        evict_after = _at("history.evict_after", axis.span, history.evict_after)
        return HistoryConfig(
            spec=spec,
            half_lives=tuple(sorted({float(each) for each in history.half_lives})),
            label_horizon=spec.count(horizon),
            evict_after=spec.count(evict_after),
            axis=axis,
            edge_features=self.edge_features,
            node_features=self.node_features,
            normalise_ids=self.edges.normalise_ids,
            prefixes=tuple(self.edges.prefixes.items()),
            timezone=self.edges.timezone,
            memory=self.runtime.memory_bytes,
            folder=Path(self.runtime.disk) if self.runtime.disk else None,
        )

    @property
    def task(self) -> Task:
        """What is scored. Only `evaluate` has any use for the task "link"."""
        if self.stream.task == "link":
            raise ConfigError(
                'stream.task is "link", which is offline only. Use `deftstream evaluate`.'
            )
        return self.stream.task

    @property
    def aggregate_definitions(self) -> dict[str, AggregateDefinition]:
        """What each of `aggregates` computes, by its name."""
        return define(self.aggregates, self.edge_features, self.axis, self.stream.task)

    @property
    def feature_set(self) -> str:
        """The id of the feature set that new models are trained on, with any aggregates."""
        return feature_set_id(self.history.features, self.aggregate_definitions)

    def days_in(self, windows: int) -> float:
        """The length of so many windows, in days or in steps."""
        return windows * self.spec.length / self.axis.day

    @property
    def topic_names(self) -> Topics:
        return self.topics.of(self.stream.name)

    @property
    def input_topics(self) -> dict[str, Input]:
        """The topics that the user's records come in, each with the input that it holds."""
        named: dict[str, Input] = {topic: kind for kind, topic in self.topic_names.inputs.items()}
        named[self.own_labels_topic] = "labels"
        return named

    @property
    def own_labels_topic(self) -> str:
        """The topic for labels in deftstream's own form, such as verdicts and a replay's."""
        names = self.topic_names
        return names.labels if self.labels.message.native else names.verdicts

    @property
    def users_topics(self) -> list[str]:
        """The input topics that the user named, which deftstream neither creates nor writes."""
        return [topic for topic in self.topics.inputs.values() if topic]

    @property
    def unused_topics(self) -> list[str]:
        """The topics that a stream runs without. Whoever has a use for one creates it."""
        names = self.topic_names
        is_used = {
            names.decisions: False,
            names.decided: False,
            names.cases: False,
            names.revisions: False,
            names.account_scores: False,
            names.resolutions: False,
            names.previews: bool(self.window.preview_every),
            names.verdicts: names.verdicts in self.input_topics,
        }
        return [topic for topic, used in is_used.items() if not used]

    @property
    def spared_topics(self) -> list[str]:
        """The topics that deftstream must not create: the user's own, and those it will not use."""
        return self.users_topics + self.unused_topics

    @property
    def own_topics(self) -> list[str]:
        """The topics that are deftstream's to create, whether or not they exist."""
        return [each for each in astuple(self.topic_names) if each not in self.users_topics]

    @property
    def idle_timeout_s(self) -> float:
        return _at("window.idle_timeout", parse_duration, self.window.idle_timeout) / SECOND

    @property
    def future_tolerance(self) -> int:
        """The setting `window.future_tolerance` in ticks: microseconds, or steps."""
        return _at("window.future_tolerance", self.axis.span, self.window.future_tolerance)

    @property
    def sharded(self) -> bool:
        return self.window.sharding == "partition"

    @property
    def session_s(self) -> float:
        return _at("kafka.session_timeout", parse_duration, self.kafka.session_timeout) / SECOND

    @property
    def follow_every_s(self) -> float:
        ticks = _at("runtime.follow_every", parse_duration, self.runtime.follow_every)
        return max(ticks / SECOND, 0.05)

    @property
    def preview_every_s(self) -> float | None:
        every = self.window.preview_every
        return _at("window.preview_every", parse_duration, every) / SECOND if every else None

    @property
    def stale_after_s(self) -> float:
        return _at("serve.stale_after", parse_duration, self.serve.stale_after) / SECOND

    @property
    def retention(self) -> int | None:
        """`storage.retention` in windows, or None if everything is kept."""
        if self.storage.retention == "":
            return None
        if not (span := _at("storage.retention", self.axis.span, self.storage.retention)):
            raise ValueError('storage.retention must be more than 0, or "" to keep everything')
        return self.spec.count(span)

    @property
    def case_span(self) -> int:
        """`cases.span` in windows. A restart reads that much, so it is within the retention."""
        windows = self.spec.count(_at("cases.span", self.axis.span, self.cases.span))
        return min(windows, self.retention or windows)

    @property
    def suspect_limits(self) -> SuspectLimits | None:
        """The limits of the suspect graph, which only a stream that scores edges keeps.

        A restart reads the graph's whole memory, so that is within the retention.
        """
        section = self.lookback
        if not (over := self.spec.count(_at("lookback.over", self.axis.span, section.over))):
            raise ValueError("lookback.over must be more than 0")
        if self.stream.task != "edge":
            return None
        memory = min(2 * over, self.retention or 2 * over)
        return SuspectLimits(min(over, memory), memory, section.suspects)

    @property
    def periods(self) -> retraining.Periods:
        """The lengths of time of drift alarms, retraining and the gate, in windows."""
        return retraining.Periods.of(self.drift, self.retrain, self.gate, self.axis, self.spec)

    @property
    def window_fingerprint(self) -> Fingerprint:
        """The settings by which archived rows were decoded and windowed, once and for all."""
        axis, spec = self.axis, self.spec
        return {
            "window.length": spec.length if axis.stepped else f"{spec.length / SECOND:.15g}s",
            "window.origin": axis.format_one(spec.origin),
            "edges.features": list(self.edge_features.numbers),
            "edges.categories": list(self.edge_features.categories),
            "edges.links": list(self.edges.links),
            "nodes.features": _listed(self.nodes.features),
            "nodes.categories": list(self.nodes.categories),
        }

    @property
    def state_fingerprint(self) -> Fingerprint:
        """The settings by which history is computed from those rows."""
        history = self.history_config
        return {
            "stream.task": self.stream.task,
            "history.half_lives": list(history.half_lives),
            "history.label_horizon": f"{history.label_horizon} windows",
            "history.evict_after": f"{history.evict_after} windows",
        }

    @property
    def fingerprint(self) -> Fingerprint:
        """What a model stores. It names its feature set itself, so that is no part of this."""
        return self.window_fingerprint | self.state_fingerprint

    @property
    def archive_fingerprint(self) -> Fingerprint:
        """What a commit stores. A model serves any sharding and ids, an archive only its own."""
        return self.fingerprint | {
            "window.sharding": self.window.sharding,
            "edges.normalise_ids": self.edges.normalise_ids,
        }


def _at(key: str, convert: Callable[[Any], _T], value: Any) -> _T:
    try:
        return convert(value)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{key}: {error}") from None


def _listed(features: tuple[str, ...] | int) -> list[str] | int:
    return features or [] if isinstance(features, int) else list(features)
