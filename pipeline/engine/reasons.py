"""The reasons that an alert's record carries, at a fixed cost for each alert."""

import logging
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ...models.core import GraphSnapshot, Rows
from ...models.scorers import Detector
from ..config import Reasons
from ..features import FeatureSet, Glossary, category_texts, pays_itself
from ..state import WindowContext
from .active_models import ServedModel
from .policy import reaches_threshold

log = logging.getLogger(__name__)

ALWAYS_EXPLAINED = 500  # alerts in a window, whatever `reasons.max_share` is
AlertReasons = list[tuple[str, str]]  # codes and texts, the strongest first


class Narrator:
    """Names the unusual features that added most to the scores of one model.

    Args:
        most: The most reasons for a score.
    """

    def __init__(self, feature_set: FeatureSet, detector: Detector, most: int) -> None:
        self.detector, self._glossary, self._most = detector, Glossary(feature_set), most
        self._usual = self._glossary.format_typical(detector.typical)

    def reasons(
        self, rows: Rows, by_column: Rows, to_self: NDArray[np.bool_], categories: Sequence[Any]
    ) -> list[AlertReasons]:
        """The reasons of each of some rows.

        Args:
            by_column: What each column added to each row's logit.
            to_self: Which rows are of an account that pays itself.
            categories: The texts of each row's own categories.
        """
        glossary = self._glossary
        unusual = glossary.unusual(rows, self.detector.typical, to_self)
        weights = glossary.sum_by_feature(by_column) * unusual
        strongest = np.argsort(-weights, axis=1, kind="stable")[:, : self._most]
        counts = (np.take_along_axis(weights, strongest, 1) > 0).sum(1).tolist()
        reasons = []
        for n, texts in enumerate(categories):
            row = cast(Sequence[float], rows[n].data)
            own = []  # a memoryview converts only what is read
            for k in strongest[n].tolist()[: counts[n]]:
                feature = glossary.features[k]
                text = feature.sentence(feature.format(row, texts), self._usual[k])
                own.append((feature.code, text))
            reasons.append(own)
        return reasons


class ReasonWriter:
    """Gives a window's alerts their reasons, within the limits of `[reasons]`."""

    def __init__(self, settings: Reasons) -> None:
        self._settings = settings
        self._narrator: Narrator | None = None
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
            scores: Their scores. In a flood of alerts, only the highest get reasons. One that is
                below the model's threshold, and so a rule's alert alone, gets none.
        """
        reasons: list[AlertReasons] = [[] for _ in alerts]
        detector = served.model.detector
        most = max(int(self._settings.max_share * context.subject_count), ALWAYS_EXPLAINED)
        chosen = np.argsort(-scores, kind="stable")[:most]
        chosen = chosen[reaches_threshold(scores[chosen], detector.threshold)]
        if not (self._settings.per_alert and len(chosen)):
            return reasons
        try:
            if not (self._narrator and self._narrator.detector is detector):
                self._narrator = Narrator(feature_set, detector, self._settings.per_alert)
            subjects = alerts[chosen]
            rows = snapshot.rows(context.task, subjects)
            added = detector.scorer.contributions(
                rows, detector.typical, served.state, snapshot.gap
            )
            written = self._narrator.reasons(
                rows, added, pays_itself(context, subjects), category_texts(context, subjects)
            )
        except Exception:  # the window would fail again after every restart, and stop the stream
            if not self._has_failed:
                log.exception("Window %d's alerts go without reasons", context.window.index)
            self._has_failed = True
            return reasons
        for alert, own in zip(chosen.tolist(), written, strict=True):
            reasons[alert] = own
        return reasons
