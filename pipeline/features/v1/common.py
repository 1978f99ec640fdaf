"""The arithmetic that node and edge features share. A feature that has no value is NaN."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....streams.records.columns import FeatureNames
from ....streams.windowing.spec import NEVER
from ...config.history import HistoryConfig
from ...state.categories import BUCKETS
from ...state.record_table import Records

Features = dict[str, NDArray[Any]]

# Decayed counts below this are rounding error, or too old to say anything.
_NEGLIGIBLE = 1e-5


def tallies(records: Records, names: Sequence[str], half_life: int = -1) -> Features:
    """Records' sums at one of their half-lives, by default the longest."""
    return dict(zip(names, records["sums"][:, half_life].T, strict=True))


def ratio(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[Any]:
    return part / np.where(whole > _NEGLIGIBLE, whole, np.nan)


def elapsed(since: NDArray[np.int64], until: Any, rules: HistoryConfig) -> NDArray[np.float64]:
    """Seconds, or steps, between two times of which either may be NEVER."""
    span = (until - since) / rules.axis.second
    return np.where((since == NEVER) | (until == NEVER), np.nan, span)


def own_features(numbers: NDArray[Any], buckets: NDArray[np.int8], names: FeatureNames) -> Features:
    """The features that came with the records."""
    features = {f"own.{name}": numbers[:, n] for n, name in enumerate(names.numbers)}
    for n, name in enumerate(names.categories):
        features |= {f"own.{name}#{bucket}": buckets[:, n] == bucket for bucket in range(BUCKETS)}
    return features
