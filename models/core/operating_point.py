"""Calibrates a scorer's logits into probabilities, and chooses the threshold for alerts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from .metrics import best_f1_threshold, budget_threshold, calibration_error, minority_f1, pr_auc
from .settings import FitSettings
from .snapshot import UNLABELLED

_MIN_SLOPE = 0.05


@dataclass(frozen=True, slots=True)
class OperatingPoint:
    """A calibration, `p = σ(slope·logit + bias)` (Platt scaling), and a threshold on `p`.

    Attributes:
        slope: Positive, so that calibration keeps the ranking.
        threshold: A row alerts if its probability is at least this.
        validation: Figures on the validation windows, which docs/model.md lists. A stored model
            may lack `calibration_error`, `labelled_share` and `presumed_licit`.
    """

    slope: float
    bias: float
    threshold: float
    validation: dict[str, float]

    @classmethod
    def fit(
        cls, labels: NDArray[np.int8], logits: NDArray[Any], settings: FitSettings
    ) -> "OperatingPoint":
        """Fit to the validation rows. Unlabelled rows count only in the alert rate and budget.

        The labelled rows are taken as a fair sample, which `label_bias.correct_labels` sees to.
        """
        known = labels != UNLABELLED
        slope, bias = _platt(labels[known], logits[known].astype(np.float64))
        every = _sigmoid(slope * logits.astype(np.float64) + bias)
        labels, scores = labels[known], every[known]
        threshold = (
            best_f1_threshold(labels, scores)
            if settings.threshold == "f1"
            else budget_threshold(every, settings.alert_budget)
        )
        validation = {
            "pr_auc": pr_auc(labels, scores),
            "minority_f1": minority_f1(labels, scores >= threshold),
            "base_rate": float(labels.mean()),
            "alert_rate": float(np.mean(every >= threshold)),
            "calibration_error": calibration_error(labels, scores),
        }
        return cls(slope, bias, threshold, validation)

    def probabilities(self, logits: NDArray[Any]) -> NDArray[np.float64]:
        return _sigmoid(self.slope * logits.astype(np.float64) + self.bias)


def _platt(labels: NDArray[np.int8], logits: NDArray[np.float64]) -> tuple[float, float]:
    regression = LogisticRegression().fit(logits[:, None], labels)
    slope, bias = np.asarray(regression.coef_).item(), np.asarray(regression.intercept_).item()
    if slope >= _MIN_SLOPE:
        return slope, bias
    # The scorer has learnt nothing that holds on these windows: answer about the base rate.
    rate = labels.mean()
    return _MIN_SLOPE, float(np.log(rate / (1 - rate)) - _MIN_SLOPE * logits.mean())


def _sigmoid(x: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -x))
