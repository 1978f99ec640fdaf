"""Calibrates a scorer's logits into probabilities, and holds the thresholds on them."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from .metrics import calibration_error, pr_auc
from .score_curve import ScoreCurve, Thresholds, UnreachableTarget
from .settings import Targets
from .snapshot import UNLABELLED

log = logging.getLogger(__name__)

_MIN_SLOPE = 0.05


@dataclass(frozen=True, slots=True)
class OperatingPoint:
    """A calibration, `p = σ(slope·logit + bias)` (Platt scaling), and two thresholds on `p`.

    Attributes:
        slope: Positive, so that calibration keeps the ranking.
        threshold: A row alerts if its probability is at least this.
        validation: Figures on the validation windows (see docs/reference/model.md). A stored model
            may have only `pr_auc`, `minority_f1`, `base_rate` and `alert_rate`.
        block_threshold: From this probability a row is to be blocked. None: from none.
        targets: What was asked of the thresholds, unless the model is too old to say.
        curve: What other thresholds would have done, unless the model is too old to say.
    """

    slope: float
    bias: float
    threshold: float
    validation: dict[str, float]
    block_threshold: float | None = None
    targets: Targets | None = None
    curve: ScoreCurve | None = field(default=None, compare=False)

    @classmethod
    def fit(
        cls,
        labels: NDArray[np.int8],
        logits: NDArray[Any],
        targets: Targets,
        amounts: NDArray[Any] | None = None,
        days: float = 1,
    ) -> "OperatingPoint":
        """Fit to the validation rows, which cover `days`. Unlabelled rows count only as alerts.

        The labelled rows are taken as a fair sample, which `label_bias.correct_labels` sees to.
        """
        known = labels != UNLABELLED
        slope, bias = platt(labels[known], logits[known].astype(np.float64))
        point = cls(slope, bias, 1, {})
        return point.measured_on(labels, point.probabilities(logits), targets, amounts, days)

    def measured_on(
        self,
        labels: NDArray[np.int8],
        scores: NDArray[np.float64],
        targets: Targets,
        amounts: NDArray[Any] | None,
        days: float,
    ) -> "OperatingPoint":
        """The same calibration, with the figures and the thresholds of some validation scores."""
        known = labels != UNLABELLED
        validation = self.validation | {
            "pr_auc": pr_auc(labels[known], scores[known]),
            "base_rate": float(labels[known].mean()),
            "calibration_error": calibration_error(labels[known], scores[known]),
        }
        curve = ScoreCurve.of(labels, scores, amounts, days)
        return replace(self, validation=validation).aimed_near(targets, curve)

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(self.threshold, self.block_threshold)

    def aimed_at(self, targets: Targets, curve: ScoreCurve) -> "OperatingPoint":
        """The same calibration, with the thresholds that meet `targets` on a curve of its scores.

        Raises:
            UnreachableTarget: If none do.
        """
        thresholds = curve.choose(targets)
        return replace(
            self,
            threshold=thresholds.review,
            block_threshold=thresholds.block,
            validation=self.validation | curve.figures(thresholds, targets),
            targets=targets,
            curve=curve.thinned(thresholds),
        )

    def aimed_near(self, targets: Targets, curve: ScoreCurve) -> "OperatingPoint":
        """As `aimed_at`, but a target that cannot be met gives way to the default, with a warning.

        The result keeps `targets` as they were asked for, so that the next model tries again.
        """
        attainable = targets
        while True:
            try:
                return replace(self.aimed_at(attainable, curve), targets=targets)
            except UnreachableTarget as error:
                default = getattr(Targets(), error.which)
                log.warning('%s This model takes "%s" instead.', error, default)
                attainable = replace(attainable, **{error.which: default})

    def probabilities(self, logits: NDArray[Any]) -> NDArray[np.float64]:
        return _sigmoid(self.slope * logits.astype(np.float64) + self.bias)


def platt(labels: NDArray[np.int8], logits: NDArray[np.float64]) -> tuple[float, float]:
    """The slope and the bias that calibrate some logits, whose labels are of both classes."""
    from sklearn.linear_model import LogisticRegression  # which scoring has no use for

    regression = LogisticRegression().fit(logits[:, None], labels)
    slope, bias = np.asarray(regression.coef_).item(), np.asarray(regression.intercept_).item()
    if slope >= _MIN_SLOPE:
        return slope, bias
    # The scorer has learnt nothing that holds on these windows: answer about the base rate.
    rate = labels.mean()
    return _MIN_SLOPE, float(np.log(rate / (1 - rate)) - _MIN_SLOPE * logits.mean())


def finite_logit(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    """The log odds. A probability of 0 or 1 is first moved a little away from that."""
    return logit(np.clip(probabilities, 1e-300, 1 - 1e-12))


def _sigmoid(x: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -x))
