"""The reasons that an alert's record carries, at a fixed cost for each alert."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.settings import Task
from ...models.snapshot import Rows, Snapshot
from ..config.sections import Reasons
from ..features.featuriser import Featuriser
from ..history.history import Observation
from ..serving import Serving
from .factors import Categories, Factor, factors_of

ALWAYS_EXPLAINED = 1_000


def sentence(factor: Factor, value: str, typical: str) -> str:
    return f"{factor.what}: {value}" + (f" (typical: {typical})" if typical else "")


class Glossary:
    """A stream's factors, and what they are for some edges or nodes."""

    def __init__(self, featuriser: Featuriser) -> None:
        self.factors = factors_of(featuriser)
        self.task: Task = featuriser.task
        self._categories = [f"edge.own.{n}" for n in featuriser.rules.edge_features.categories]
        self._order = [n for each in self.factors for n in each.columns.values()]
        self._starts = np.cumsum([0, *(len(each.columns) for each in self.factors[:-1])])

    def by_factor(self, by_feature: NDArray[Any]) -> NDArray[Any]:
        """Sum [rows, features] to [rows, factors]."""
        return np.add.reduceat(by_feature[:, self._order], self._starts, axis=1)

    def unusual(self, rows: Rows, typical: Rows) -> NDArray[np.bool_]:
        """Which factors of each row are not as in the typical one."""
        return self.by_factor(~np.isclose(rows, typical, atol=1e-4, equal_nan=True)) > 0

    def categories(self, seen: Observation, rows: NDArray[np.int64]) -> list[Categories]:
        """The edges' own. Of an account's, history keeps only a hash."""
        if self.task == "node" or not self._categories:
            return [{}] * len(rows)
        texts: Any = seen.window.edges["categories"].take(rows).to_pylist()
        return [dict(zip(self._categories, each, strict=True)) for each in texts]

    def typical(self, typical: Rows) -> list[str]:
        """A category has none: the median of its buckets says little."""
        row = typical.tolist()
        return ["" if each.is_category else each.spell(row) for each in self.factors]


class Reasoner:
    def __init__(self, featuriser: Featuriser, settings: Reasons) -> None:
        self._glossary, self._settings = Glossary(featuriser), settings

    def __call__(
        self,
        seen: Observation,
        snapshot: Snapshot,
        serving: Serving,
        alerts: NDArray[np.int64],
        scores: NDArray[np.float64],
    ) -> list[list[tuple[str, str]]]:
        """The (code, text) pairs of the `alerts`: rows of a snapshot that has just been scored."""
        glossary, settings, detector = self._glossary, self._settings, serving.model.detector
        reasons: list[list[tuple[str, str]]] = [[] for _ in alerts]
        scored = len(snapshot.edge_attr if glossary.task == "edge" else snapshot.x)
        most = max(int(settings.max_share * scored), ALWAYS_EXPLAINED)
        chosen = np.argsort(-scores, kind="stable")[:most]
        if not (settings.per_alert and len(chosen)):
            return reasons
        rows, typical = snapshot.rows(glossary.task, alerts[chosen]), detector.typical
        by_feature = detector.scorer.contributions(rows, typical, serving.state, snapshot.gap)
        weights = glossary.by_factor(by_feature) * glossary.unusual(rows, typical)
        strongest = np.argsort(-weights, axis=1, kind="stable")[:, : settings.per_alert]
        raised = np.take_along_axis(weights, strongest, axis=1) > 0

        factors, usual = glossary.factors, glossary.typical(typical)
        categories = glossary.categories(seen, alerts[chosen])
        for n, alert in enumerate(chosen.tolist()):
            row = rows[n].tolist()
            reasons[alert] = [
                (
                    factors[k].code,
                    sentence(factors[k], factors[k].spell(row, categories[n]), usual[k]),
                )
                for k in strongest[n][raised[n]].tolist()
            ]
        return reasons
