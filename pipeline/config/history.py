"""The settings that history and features depend on."""

from dataclasses import dataclass, field

from ...streams.records.columns import FeatureNames
from ...streams.records.times import TimeAxis
from ...streams.windowing.spec import WindowSpec


@dataclass(frozen=True, slots=True)
class HistoryConfig:
    """Half-lives and horizons count windows."""

    spec: WindowSpec
    half_lives: tuple[float, ...]
    label_horizon: int
    evict_after: int
    axis: TimeAxis = field(default_factory=TimeAxis)
    edge_features: FeatureNames = field(default_factory=FeatureNames)
    node_features: FeatureNames = field(default_factory=FeatureNames)
