"""Measures of quality for a rare class. Labels are 1 for illicit and 0 for licit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, f1_score, precision_recall_curve


def pr_auc(labels: NDArray[Any], scores: NDArray[Any]) -> float:
    """Average precision. Guessing scores the base rate."""
    return float(average_precision_score(labels, scores))


def minority_f1(labels: NDArray[Any], alerts: NDArray[np.bool_]) -> float:
    return float(f1_score(labels, alerts))


def best_f1_threshold(labels: NDArray[Any], scores: NDArray[Any]) -> float:
    """The threshold at which `scores >= threshold` has the greatest minority F1."""
    precision, recall, thresholds = precision_recall_curve(labels, scores)
    f1 = precision * recall / np.maximum(precision + recall, 1e-12)
    return float(thresholds[f1[:-1].argmax()])
