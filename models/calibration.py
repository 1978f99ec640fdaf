"""Turns a scorer's logits into probabilities that mean what they say."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

_LEAST_SLOPE = 0.05


@dataclass(frozen=True, slots=True)
class Calibration:
    """Platt scaling: `σ(slope·logit + bias)`. The slope is positive, so the ranking is kept."""

    slope: float = 1.0
    bias: float = 0.0

    @classmethod
    def fit(cls, labels: NDArray[Any], logits: NDArray[Any]) -> "Calibration":
        column = logits.astype(np.float64)[:, None]
        regression = LogisticRegression().fit(column, labels)
        slope, bias = np.asarray(regression.coef_).item(), np.asarray(regression.intercept_).item()
        if slope >= _LEAST_SLOPE:
            return cls(slope, bias)
        # The scorer has learnt nothing that holds on these windows: answer about the base rate.
        rate = labels.mean()
        return cls(_LEAST_SLOPE, float(np.log(rate / (1 - rate)) - _LEAST_SLOPE * column.mean()))

    def __call__(self, logits: NDArray[Any]) -> NDArray[np.float64]:
        return np.exp(-np.logaddexp(0, -(self.slope * logits.astype(np.float64) + self.bias)))
