"""The reasons that an alert's record carries, at a fixed cost for each alert."""

import logging

import numpy as np
from numpy.typing import NDArray

from ...models.core.snapshot import GraphSnapshot
from ..config.sections import Reasons
from ..features.feature_set import FeatureSet
from ..features.glossary import Glossary, category_texts
from ..state.window_context import WindowContext
from .active_models import ServedModel

log = logging.getLogger(__name__)

ALWAYS_EXPLAINED = 500  # alerts in a window, whatever `reasons.max_share` is
AlertReasons = list[tuple[str, str]]  # codes and texts, the strongest first


class ReasonWriter:
    """Names the unusual features that added most to each alert's score."""

    def __init__(self, settings: Reasons) -> None:
        self._settings = settings
        self._glossaries: dict[str, Glossary] = {}
        self._has_failed = False

    def write(
        self,
        feature_set: FeatureSet,
        context: WindowContext,
        snapshot: GraphSnapshot,
        served: ServedModel,
        alerts: NDArray[np.int64],
        scores: NDArray[np.float64],
    ) -> list[AlertReasons]:
        """The reasons of each alert of a snapshot that `served` has just scored.

        Args:
            alerts: The positions of the alerts among the snapshot's edges or nodes.
            scores: Their scores. In a flood of alerts, only the highest get reasons.
        """
        reasons: list[AlertReasons] = [[] for _ in alerts]
        most = max(int(self._settings.max_share * context.subject_count), ALWAYS_EXPLAINED)
        chosen = np.argsort(-scores, kind="stable")[:most]
        if not self._settings.per_alert:
            return reasons
        try:
            if feature_set.id not in self._glossaries:
                self._glossaries[feature_set.id] = Glossary(feature_set)
            glossary = self._glossaries[feature_set.id]
            written = self._strongest(glossary, context, snapshot, served, alerts[chosen])
        except Exception:  # the window would fail again after every restart, and stop the stream
            if not self._has_failed:
                log.exception("Window %d's alerts go without reasons", context.window.index)
            self._has_failed = True
            return reasons
        for alert, own in zip(chosen.tolist(), written, strict=True):
            reasons[alert] = own
        return reasons

    def _strongest(
        self,
        glossary: Glossary,
        context: WindowContext,
        snapshot: GraphSnapshot,
        served: ServedModel,
        subjects: NDArray[np.int64],
    ) -> list[AlertReasons]:
        detector = served.model.detector
        rows, typical = snapshot.rows(context.task, subjects), detector.typical
        by_column = detector.scorer.contributions(rows, typical, served.state, snapshot.gap)
        unusual = glossary.unusual(context, subjects, rows, typical)
        weights = glossary.sum_by_feature(by_column) * unusual
        strongest = np.argsort(-weights, axis=1, kind="stable")[:, : self._settings.per_alert]
        raised_score = np.take_along_axis(weights, strongest, axis=1) > 0

        usual, reasons = glossary.format_typical(typical), []
        for n, categories in enumerate(category_texts(context, subjects)):
            row, own = rows[n].tolist(), []
            for k in strongest[n][raised_score[n]].tolist():
                feature = glossary.features[k]
                own.append(
                    (feature.code, feature.sentence(feature.format(row, categories), usual[k]))
                )
            reasons.append(own)
        return reasons
