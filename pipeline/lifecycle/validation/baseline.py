"""The baseline that a report fits: trees on a payment's own fields, with no history or graph."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ....models.core import UNLABELLED
from ....streams.records import DAY, columns
from ....streams.windowing import Window
from ...config import Config
from ...labels import GroundTruth, Subjects

_MOST_VALUES = 250  # of a category, as scikit-learn's trees allow. Later ones count as one.


class OwnFields:
    """Learns from the same windows as the version did, on all frauds and a `share` of the rest."""

    def __init__(self, config: Config, share: float) -> None:
        self._config, self._share, self._rng = config, share, np.random.default_rng(0)
        self._codes: list[dict[str | None, int]] = [{} for _ in config.edge_features.categories]
        self._features: list[NDArray[np.float64]] = []
        self._labels: list[NDArray[np.int8]] = []

    def learn_from(self, window: Window, truth: GroundTruth) -> None:
        if self._config.task == "edge" and len(edges := window.edges):
            labels, withheld = truth.targets_and_withheld(Subjects.with_payers(edges))
            kept = ~withheld & ((labels == 1) | (self._rng.random(len(edges)) < self._share))
            self._features.append(self.features_of(edges.filter(kept)))
            self._labels.append(labels[kept])

    def features_of(self, edges: pa.Table) -> NDArray[np.float64]:
        """[edges, features]: the categories' codes, the numbers, the amount and the time of day."""
        found: list[Any] = [
            [
                min(codes.setdefault(text, len(codes)), _MOST_VALUES)
                for text in pc.list_element(edges["categories"], n).to_pylist()
            ]
            for n, codes in enumerate(self._codes)
        ]
        numbers = range(len(self._config.edge_features.numbers))
        found += [pc.list_element(edges["numbers"], n).to_numpy() for n in numbers]
        found.append(columns.array(edges, "amount"))
        if not self._config.axis.stepped:
            found.append(columns.array(edges, "time") % DAY)
        return np.array(found, np.float64).T

    def scores(self, features: NDArray[Any] | None, *, presumed: bool) -> NDArray[Any] | None:
        """Fit, and score some rows. None if the version's windows are gone, or teach nothing."""
        if features is None or not self._labels:
            return None
        from sklearn.ensemble import HistGradientBoostingClassifier

        labels, rows = np.concatenate(self._labels), np.concatenate(self._features)
        known = (labels != UNLABELLED) | presumed
        rows, is_fraud = rows[known], labels[known] == 1
        if is_fraud.all() or not is_fraud.any() or not (used := ~np.isnan(rows).all(axis=0)).any():
            return None
        is_category: Any = (np.arange(rows.shape[1]) < len(self._codes))[used]
        # Frauds are so rare that unpenalised leaves would overshoot.
        trees = HistGradientBoostingClassifier(
            max_iter=200,
            learning_rate=0.05,
            l2_regularization=1,
            categorical_features=is_category,
            random_state=0,
        )
        return trees.fit(rows[:, used], is_fraud).predict_proba(features[:, used])[:, 1]
