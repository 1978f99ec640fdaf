"""The reasons that an alert's record carries, at a fixed cost for each alert."""

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.core.settings import Task
from ...models.core.snapshot import GraphSnapshot, Rows
from ..config.sections import Reasons
from ..features.factors import Categories, Factor, factors_of
from ..features.featuriser import Featuriser
from .active_models import ServedModel
from .history import WindowContext

log = logging.getLogger(__name__)

ALWAYS_EXPLAINED = 500

Pairs = list[tuple[str, str]]  # of a factor's code, and its sentence


def sentence(factor: Factor, value: str, typical: str) -> str:
    return f"{factor.what}: {value}" + (f" (typical: {typical})" if typical else "")


class Glossary:
    """A stream's factors, and what they are for some edges or nodes."""

    def __init__(self, featuriser: Featuriser) -> None:
        self.factors = factors_of(featuriser)
        self.task: Task = featuriser.task
        self._categories = [f"edge.own.{n}" for n in featuriser.rules.edge_features.categories]
        self._payees = [each.code.startswith("dst.") for each in self.factors]
        self._order = [n for each in self.factors for n in each.columns.values()]
        self._starts = np.cumsum([0, *(len(each.columns) for each in self.factors[:-1])])

    def by_factor(self, by_feature: NDArray[Any]) -> NDArray[Any]:
        """Sum [rows, features] to [rows, factors]."""
        return np.add.reduceat(by_feature[:, self._order], self._starts, axis=1)

    def unusual(
        self, context: WindowContext, subjects: NDArray[np.int64], rows: Rows, typical: Rows
    ) -> NDArray[np.bool_]:
        """Which factors of the `subjects`' `rows` are not as in the typical one."""
        unusual = self.by_factor(~np.isclose(rows, typical, atol=1e-4, equal_nan=True)) > 0
        if self.task == "edge":  # an account that pays itself is told of once, as the payer
            unusual[
                np.ix_(context.graph.src[subjects] == context.graph.dst[subjects], self._payees)
            ] = 0
        return unusual

    def categories(self, context: WindowContext, rows: NDArray[np.int64]) -> list[Categories]:
        """The edges' own. Of an account's, history keeps only a hash."""
        if self.task == "node" or not self._categories:
            return [{}] * len(rows)
        texts: Any = context.window.edges["categories"].take(rows).to_pylist()
        return [dict(zip(self._categories, each, strict=True)) for each in texts]

    def typical(self, typical: Rows) -> list[str]:
        """A category has none: the median of its buckets says little."""
        row = typical.tolist()
        return ["" if each.is_category else each.spell(row) for each in self.factors]


class Reasoner:
    def __init__(self, featuriser: Featuriser, settings: Reasons) -> None:
        self._glossary, self._settings = Glossary(featuriser), settings
        self._has_failed = False

    def __call__(
        self,
        context: WindowContext,
        snapshot: GraphSnapshot,
        serving: ServedModel,
        alerts: NDArray[np.int64],
        scores: NDArray[np.float64],
    ) -> list[Pairs]:
        """For the `alerts`: rows of a snapshot that has just been scored."""
        try:
            return self._reasons(context, snapshot, serving, alerts, scores)
        except Exception:  # the window would fail again after every restart, and stop the stream
            if not self._has_failed:
                log.exception("Window %d's alerts go without reasons", context.window.index)
            self._has_failed = True
            return [[] for _ in alerts]

    def _reasons(
        self,
        context: WindowContext,
        snapshot: GraphSnapshot,
        serving: ServedModel,
        alerts: NDArray[np.int64],
        scores: NDArray[np.float64],
    ) -> list[Pairs]:
        glossary, settings, detector = self._glossary, self._settings, serving.model.detector
        reasons: list[Pairs] = [[] for _ in alerts]
        scored = len(snapshot.edge_attr if glossary.task == "edge" else snapshot.x)
        most = max(int(settings.max_share * scored), ALWAYS_EXPLAINED)
        chosen = np.argsort(-scores, kind="stable")[:most]
        if not (settings.per_alert and len(chosen)):
            return reasons
        subjects = alerts[chosen]
        rows, typical = snapshot.rows(glossary.task, subjects), detector.typical
        by_feature = detector.scorer.contributions(rows, typical, serving.state, snapshot.gap)
        weights = glossary.by_factor(by_feature) * glossary.unusual(
            context, subjects, rows, typical
        )
        strongest = np.argsort(-weights, axis=1, kind="stable")[:, : settings.per_alert]
        raised = np.take_along_axis(weights, strongest, axis=1) > 0

        factors, usual = glossary.factors, glossary.typical(typical)
        categories = glossary.categories(context, subjects)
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
