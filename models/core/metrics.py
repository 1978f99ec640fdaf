"""Measures of quality for a rare class (1 is illicit and 0 licit), and for link prediction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .snapshot import LinkExample

_CALIBRATION_BINS = 10


def pr_auc(labels: NDArray[Any], scores: NDArray[Any]) -> float:
    """Average precision. Guessing scores the base rate."""
    from sklearn.metrics import average_precision_score  # only training should wait for it

    return float(average_precision_score(labels, scores))


def minority_f1(labels: NDArray[Any], alerts: NDArray[np.bool_]) -> float:
    """The F1 score of the illicit class."""
    from sklearn.metrics import f1_score

    return float(f1_score(labels, alerts))


def calibration_error(labels: NDArray[Any], scores: NDArray[Any]) -> float:
    """The expected calibration error of probabilities, from 0 to 1.

    In each of ten bins of equal width, it takes the gap between the mean score and the illicit
    share. The result is the mean gap over all rows.
    """
    return _calibration_error(scores - (labels == 1), _bins(scores), len(labels))


def _bins(scores: NDArray[Any]) -> NDArray[np.int64]:
    return np.minimum((scores * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)


def _calibration_error(residuals: NDArray[Any], bins: NDArray[np.int64], rows: float) -> float:
    return float(np.abs(np.bincount(bins, residuals)).sum() / rows)


class Ranking:
    """Scored rows that are sorted once, and can then be measured under many bootstrap weights.

    Args:
        labels: [rows].
        scores: [rows]. Probabilities, where `calibration_error` or `micro_f1` is to be read.
        threshold: The score from which a row alerts, for `minority_f1`.
        budget: The share of rows that analysts can look at, for the figures `…_at_budget`.
        amounts: [rows]. With them, there are the figures `money_…` too: sums over illicit rows.
    """

    def __init__(
        self,
        labels: NDArray[Any],
        scores: NDArray[Any],
        threshold: float = 1,
        budget: float = 1,
        amounts: NDArray[Any] | None = None,
    ) -> None:
        self._order = np.argsort(-scores, kind="stable")
        self._labels, self._scores = labels[self._order] == 1, scores[self._order]
        self._ends = np.flatnonzero(np.diff(self._scores, append=-np.inf))  # of runs of ties
        self._bins = _bins(self._scores)
        self._threshold, self._budget = threshold, budget
        self._money = None if amounts is None else amounts[self._order] * self._labels

    def pr_auc(self, weights: NDArray[Any]) -> float:
        """Average precision alone, with each row counted `weights` times."""
        return _average_precision(*self._totals(weights[self._order]))

    def measure(self, weights: NDArray[Any]) -> dict[str, float]:
        """All metrics, with each row counted `weights` times. With no illicit row, some are NaN."""
        weights = weights[self._order].astype(np.float64)
        rows, hits = self._totals(weights)
        total, illicit = rows[-1], hits[-1] or np.nan
        alerts, likely = (
            np.count_nonzero(self._scores[self._ends] >= t) for t in (self._threshold, 0.5)
        )
        caught = np.interp(self._budget * total, rows, hits)
        residuals = weights * (self._scores - self._labels)
        figures = {
            "pr_auc": _average_precision(rows, hits),
            "minority_f1": float(2 * hits[alerts] / (rows[alerts] + illicit)),
            "precision_at_budget": float(caught / (self._budget * total)),
            "recall_at_budget": float(caught / illicit),
            "calibration_error": _calibration_error(residuals, self._bins, total),
            "micro_f1": float(1 - (rows[likely] + hits[-1] - 2 * hits[likely]) / total),
        }
        if self._money is not None:
            money = np.append(0, np.cumsum(weights * self._money)[self._ends])
            figures["money_caught"] = float(money[alerts])
            figures["money_missed"] = float(money[-1] - money[alerts])
            figures["money_at_budget"] = float(np.interp(self._budget * total, rows, money))
        return figures

    def _totals(self, weights: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The rows, and the illicit rows, down to each distinct score. `weights` is sorted."""
        rows, hits = (np.cumsum(each)[self._ends] for each in (weights, weights * self._labels))
        return np.append(0, rows), np.append(0, hits)


def _average_precision(rows: NDArray[Any], hits: NDArray[Any]) -> float:
    return float(np.sum(np.diff(hits) * hits[1:] / rows[1:].clip(min=1e-12)) / (hits[-1] or np.nan))


# Metrics of link prediction for one window, over all pairs of the dataset's nodes. `scores` [N, N]
# is symmetric, over the N nodes seen so far. A pair with an unseen node ranks last.


def average_precision(scores: NDArray[Any], example: LinkExample) -> float:
    """The average precision of the next window's links, in one ranking of all pairs."""
    seen, everyone = len(scores), example.all_nodes
    ranked = np.sort(scores[np.tri(seen, k=-1, dtype=bool)])
    true = np.sort(_link_scores(scores, example.links.max(0), example.links.min(0)))
    pairs_above = np.where(
        true > -np.inf, len(ranked) - np.searchsorted(ranked, true), everyone * (everyone - 1) // 2
    )
    return float(np.mean((len(true) - np.searchsorted(true, true)) / pairs_above))


def mean_reciprocal_rank(scores: NDArray[Any], example: LinkExample) -> float:
    """For each node with a link, the mean of 1/rank over its links; then the mean over nodes.

    Among equal scores, that is its expectation under a random order.
    """
    seen, others = len(scores), example.all_nodes - 1
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, others + 1))])
    node, partner = np.concatenate([example.links, example.links[::-1]], axis=1)
    true, means = _link_scores(scores, node, partner), []
    for each in np.unique(node):
        row = np.full(others, -np.inf)
        if each < seen:
            row[: seen - 1] = np.delete(scores[each], each)
        row.sort()
        last, better = (
            others - row.searchsorted(true[node == each], side) for side in ("left", "right")
        )
        means.append(np.mean((harmonic[last] - harmonic[better]) / (last - better)))
    return float(np.mean(means))


def _link_scores(
    scores: NDArray[Any], one: NDArray[np.int64], other: NDArray[np.int64]
) -> NDArray[Any]:
    found = np.full(len(one), -np.inf, scores.dtype)
    seen = np.maximum(one, other) < len(scores)
    found[seen] = scores[one[seen], other[seen]]
    return found
