"""The settings that state and features depend on, and the fingerprints by which they are stored."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...streams.errors import ConfigError
from ...streams.records import FeatureNames, IdForm, TimeAxis
from ...streams.windowing import NEVER, WindowSpec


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
        normalise_ids: With `prefixes` and `timezone`, as in `Edges`, for an aggregate's `where`.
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
    normalise_ids: IdForm = False
    prefixes: tuple[tuple[str, str], ...] = ()
    timezone: str = ""
    memory: int = 10**9
    folder: Path | None = None


# A config key to its value, as JSON has it.
Fingerprint = dict[str, Any]


def require_same(stored: Fingerprint, current: Fingerprint, owner: str, remedy: str) -> None:
    """Refuse `owner`, which carries `stored`, if any of the `current` settings was different."""
    differences = [
        f"{key} was {stored[key]}, and is now {value}"
        for key, value in current.items()
        if stored.get(key, value) != value
    ]
    if differences:
        raise ConfigError(
            f"{owner} was made with other settings: {'; '.join(differences)}. "
            f"Restore them, or {remedy}."
        )
