"""The settings that state and features depend on."""

from dataclasses import dataclass, field
from pathlib import Path

from ...streams.records.columns import FeatureNames
from ...streams.records.times import TimeAxis
from ...streams.windowing.spec import NEVER, WindowSpec


@dataclass(frozen=True, slots=True)
class HistoryConfig:
    """The `[history]` section with its durations parsed, and the settings that go with it.

    Attributes:
        spec: Where windows begin and end.
        half_lives: The decayed counters' half-lives, in windows, the shortest first.
        label_horizon: The windows for which an edge is remembered.
        evict_after: The windows for which an idle account or pair is remembered.
        axis: Whether times are dates or steps.
        edge_features: The features and links that edges bring with them.
        node_features: The features that node records bring.
        own_times_from: The first window whose late edges count at their own times in aggregates.
            See the field of `Commit` with this name.
        memory: The bytes that a process's histories may hold in memory.
        folder: Where they keep the rest, or None for the system's temporary folder.
    """

    spec: WindowSpec
    half_lives: tuple[float, ...]
    label_horizon: int
    evict_after: int
    axis: TimeAxis = field(default_factory=TimeAxis)
    edge_features: FeatureNames = field(default_factory=FeatureNames)
    node_features: FeatureNames = field(default_factory=FeatureNames)
    own_times_from: int = NEVER
    memory: int = 10**9
    folder: Path | None = None
