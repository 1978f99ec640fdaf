"""Turns a scorer's logits into probabilities that mean what they say, and those into alerts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from .metrics import best_f1_threshold, budget_threshold, calibration_error, minority_f1, pr_auc
from .settings import FitSettings
from .snapshot import UNLABELLED

_LEAST_SLOPE = 0.05


@dataclass(frozen=True, slots=True)
class OperatingPoint:
    """Platt scaling, `σ(slope·logit + bias)`, and the probability from which to alert.

    The slope is positive, so the ranking is kept. `validation` is the quality that they gave.
    """

    slope: float
    bias: float
    threshold: float
    validation: dict[str, float]

    @classmethod
    def fit(
        cls, labels: NDArray[np.int8], logits: NDArray[Any], settings: FitSettings
    ) -> "OperatingPoint":
        """From the validation windows' rows. The unlabelled ones count against the budget too."""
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
    if slope >= _LEAST_SLOPE:
        return slope, bias
    # The scorer has learnt nothing that holds on these windows: answer about the base rate.
    rate = labels.mean()
    return _LEAST_SLOPE, float(np.log(rate / (1 - rate)) - _LEAST_SLOPE * logits.mean())


def _sigmoid(x: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -x))
