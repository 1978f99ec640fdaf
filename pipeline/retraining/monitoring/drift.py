"""Tests for a change in what a model says, which need no labels, and in how right it is."""

from collections import deque
from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, stdtr

from ....models.core.metrics import pr_auc, resampled_pr_auc
from ...config.retraining import Drift
from .labelled_scores import LabelledScores, WindowScores

REFERENCE_BLOCKS = 30
_LEAST_REFERENCE = 6
_RECENT = (1, 3)  # a sharp change shows in one block, a milder one in three
_LEAST_SCORES = 200  # in a block, to which small windows are pooled
_QUANTILES = (0.1, 0.5, 0.9)

# On a large stream anything is significant, so a change must also be of some size.
_LEAST_RATE_FACTOR = 1.5
_LEAST_LOGIT_SHIFT = 0.5
_SURE_OF_DROP = 0.99


class ScoreWatch:
    """Compares a model's latest windows with those before them, by Student's t.

    Fraud comes in bursts, so the spread is taken from the windows, not from counting statistics.
    """

    def __init__(self, settings: Drift) -> None:
        self._settings, self._model = settings, ""
        self._pooled: list[NDArray[np.float64]] = []
        # Each block's alert rate, then its quantiles as logits, then its size.
        self._blocks: deque[list[float]] = deque(maxlen=REFERENCE_BLOCKS + max(_RECENT))

    def add(self, scored: WindowScores) -> dict[Literal["alert_rate", "scores"], str]:
        """Return what has changed, if anything."""
        if scored.model != self._model:
            self._model, self._pooled = scored.model, []
            self._blocks.clear()
        self._pooled.append(scored.scores)
        if len(scores := np.concatenate(self._pooled)) < _LEAST_SCORES:
            return {}
        quantiles = logit(np.quantile(scores, _QUANTILES).clip(1e-12, 1 - 1e-12))
        self._blocks.append([float(np.mean(scores >= scored.threshold)), *quantiles, len(scores)])
        self._pooled, blocks = [], np.array(self._blocks)
        return {
            signal: detail
            for count in _RECENT
            if len(blocks) - count >= _LEAST_REFERENCE
            for signal, detail in self._changes(blocks[:-count], blocks[-count:])
        }

    def _changes(
        self, before: NDArray[np.float64], now: NDArray[np.float64]
    ) -> Iterator[tuple[Literal["alert_rate", "scores"], str]]:
        old, new = before.mean(0), now.mean(0)
        # A share's variance is 1/4n on this scale, whatever the share.
        rates = (np.arcsin(np.sqrt(each[:, 0])) for each in (before, now))
        counting = 0.5 / np.sqrt(now[:, -1].min())
        large = max(old[0], new[0]) >= _LEAST_RATE_FACTOR * min(old[0], new[0])
        if large and self._departs(*rates, least_spread=counting):
            yield "alert_rate", f"The alert rate has gone from {old[0]:.2%} to {new[0]:.2%}."
        # One burst of fraud moves a quantile far, so that of a lone block does not count.
        for n, quantile in enumerate(_QUANTILES if len(now) > 1 else (), 1):
            lasting = abs(np.median(now[:, n]) - old[n]) >= _LEAST_LOGIT_SHIFT
            if lasting and self._departs(before[:, n], now[:, n], tests=len(_QUANTILES)):
                was, is_now = expit([old[n], new[n]])
                name = f"{quantile * 100:.0f}th percentile"
                yield "scores", f"The scores' {name} has gone from {was:.2g} to {is_now:.2g}."

    def _departs(
        self,
        before: NDArray[np.float64],
        now: NDArray[np.float64],
        least_spread: float = 1e-9,
        tests: int = 1,
    ) -> bool:
        error = max(before.std(ddof=1), least_spread) * np.sqrt(1 / len(before) + 1 / len(now))
        t = abs(now.mean() - before.mean()) / error
        return bool(2 * stdtr(len(before) - 1, -t) * tests < self._settings.significance)


def quality_drop(rows: LabelledScores, expected: float, settings: Drift) -> str | None:
    """Say so if PR-AUC is surely well below what the model had in validation."""
    floor = expected * (1 - settings.pr_auc_drop)
    if (found := pr_auc(rows.labels, rows.scores)) >= floor:
        return None
    if np.mean(resampled_pr_auc(rows.labels, rows.scores)[0] < floor) < _SURE_OF_DROP:
        return None
    return (
        f"PR-AUC is {found:.3f} on the latest {len(rows.labels):,} mature labels, and was "
        f"{expected:.3f} in validation."
    )
