"""A stream's settings. A `Config` that exists is valid."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from typing import Any, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ...models.settings import DeftSettings, Task, TreeSettings
from ...streams.columns import FeatureNames
from ...streams.decoding import Decoder
from ...streams.encoding import Encoder
from ...streams.errors import ConfigError
from ...streams.times import SECOND, TimeAxis, parse_duration
from ...streams.topics import Topics
from ...streams.windows.intake import IntakeRules
from ...streams.windows.spec import WindowSpec
from ..features import featuriser
from ..fingerprint import Fingerprint
from ..history.rules import HistoryRules
from . import loop, sections
from .files import Labels
from .split import Split

FORMAT_VERSION = 1

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Config:
    version: int = FORMAT_VERSION
    """The format of this file."""
    stream: sections.Stream = field(default_factory=sections.Stream)
    window: sections.Windows = field(default_factory=sections.Windows)
    kafka: sections.Kafka = field(default_factory=sections.Kafka)
    topics: Topics = field(default_factory=Topics)
    edges: sections.Edges = field(default_factory=sections.Edges)
    nodes: sections.Nodes = field(default_factory=sections.Nodes)
    labels: Labels = field(default_factory=Labels)
    history: sections.History = field(default_factory=sections.History)
    model: DeftSettings = field(default_factory=DeftSettings)
    trees: TreeSettings = field(default_factory=TreeSettings)
    train: sections.Train = field(default_factory=sections.Train)
    reasons: sections.Reasons = field(default_factory=sections.Reasons)
    drift: loop.Drift = field(default_factory=loop.Drift)
    retrain: loop.Retrain = field(default_factory=loop.Retrain)
    gate: loop.Gate = field(default_factory=loop.Gate)
    runtime: sections.Runtime = field(default_factory=sections.Runtime)
    metrics: sections.Metrics = field(default_factory=sections.Metrics)
    console: sections.Console = field(default_factory=sections.Console)
    storage: sections.Storage = field(default_factory=sections.Storage)

    def __post_init__(self) -> None:
        # These check every time and duration.
        rules, *_ = self.rules, self.intake, self.retention
        _ = self.session_s, self.follow_every_s, self.preview_every_s
        self.labels.maturity_ticks(rules.axis)
        self.labels.delay_ticks(rules.axis)
        if rules.evict_after < rules.label_horizon:
            raise ValueError("history.evict_after must be at least history.label_horizon")
        if len(set(names := astuple(self.topic_names))) < len(names):
            raise ValueError("topics: each needs a name of its own")
        if self.train.split:
            _at("train.split", Split.parse, self.train.split)

    @property
    def axis(self) -> TimeAxis:
        message = self.edges.message
        try:
            return TimeAxis(
                message.time_unit, ZoneInfo(message.timezone) if message.timezone else None
            )
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(
                f"edges.message.timezone: {message.timezone!r} is no known zone"
            ) from None

    @property
    def spec(self) -> WindowSpec:
        axis, window = self.axis, self.window
        if not (length := _at("window.length", axis.span, window.length)):
            raise ValueError("window.length must be more than 0")
        origin = _at("window.origin", axis.ticks, window.origin)
        return WindowSpec(length, origin, _at("window.grace", axis.span, window.grace))

    @property
    def rules(self) -> HistoryRules:
        axis, spec, history, numbers = self.axis, self.spec, self.history, self.nodes.features
        if isinstance(numbers, int):
            numbers = tuple(str(n) for n in range(numbers))
        return HistoryRules(
            spec,
            tuple(sorted({float(each) for each in history.half_lives})),
            spec.count(_at("history.label_horizon", axis.span, history.label_horizon)),
            spec.count(_at("history.evict_after", axis.span, history.evict_after)),
            axis,
            FeatureNames(self.edges.features, self.edges.categories),
            FeatureNames(numbers, self.nodes.categories),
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
    def featuriser(self) -> featuriser.Featuriser:
        return featuriser.Featuriser(self.rules, self.task, self.history.features)

    @property
    def topic_names(self) -> Topics:
        return self.topics.of(self.stream.name)

    @property
    def users_topics(self) -> list[str]:
        """The input topics that the user named, which deftstream neither creates nor writes."""
        return [topic for topic in self.topics.inputs.values() if topic]

    @property
    def unused_topics(self) -> list[str]:
        return [] if self.window.preview_every else [self.topic_names.previews]

    @property
    def spared_topics(self) -> list[str]:
        """Those that are not to be created."""
        return self.users_topics + self.unused_topics

    @property
    def intake(self) -> IntakeRules:
        rules, window = self.rules, self.window
        return IntakeRules(
            self.topic_names.inputs,
            Decoder(rules.axis, rules.edge_features, rules.node_features, self.edges.message),
            rules.spec,
            _at("window.idle_timeout", parse_duration, window.idle_timeout) / SECOND,
            _at("window.future_tolerance", rules.axis.span, window.future_tolerance),
            window.late == "reject",
            window.max_open,
        )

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
    def retention(self) -> int | None:
        """In windows."""
        if self.storage.retention == "":
            return None
        if not (span := _at("storage.retention", self.axis.span, self.storage.retention)):
            raise ValueError('storage.retention must be more than 0, or "" to keep everything')
        return self.spec.count(span)

    @property
    def encoder(self) -> Encoder:
        rules = self.rules
        return Encoder(rules.axis, rules.edge_features, rules.node_features, self.edges.message)

    @property
    def fingerprint(self) -> Fingerprint:
        rules = self.rules
        length = rules.spec.length
        return {
            "stream.task": self.stream.task,
            "window.length": length if rules.axis.stepped else f"{length / SECOND:.15g}s",
            "window.origin": self.encoder.time(rules.spec.origin),
            "edges.features": list(rules.edge_features.numbers),
            "edges.categories": list(rules.edge_features.categories),
            "nodes.features": _listed(self.nodes.features),
            "nodes.categories": list(rules.node_features.categories),
            "history.features": self.history.features,
            "history.half_lives": list(rules.half_lives),
            "history.label_horizon": f"{rules.label_horizon} windows",
            "history.evict_after": f"{rules.evict_after} windows",
            "the features' version": featuriser.VERSION,
        }

    @property
    def state_fingerprint(self) -> Fingerprint:
        """A model serves any sharding, but a shard's state is of one."""
        return self.fingerprint | {"window.sharding": self.window.sharding}


def _at(key: str, convert: Callable[[Any], _T], value: Any) -> _T:
    try:
        return convert(value)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{key}: {error}") from None


def _listed(features: tuple[str, ...] | int) -> list[str] | int:
    return features or [] if isinstance(features, int) else list(features)
