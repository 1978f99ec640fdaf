"""Statistical tests for drift: in a model's alert rate and scores, and in its PR-AUC.

The first two need no labels. They summarise scores in *blocks*, and compare the latest block with
the same hours of the days before, so that a daily rhythm is no change. A weekly rhythm is part of
the spread between those days. A window of a day or more, or of steps, is a block by itself.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc, expit, logit, stdtr

from ....models.core import Bootstrap, Ranking, pr_auc
from ....streams.records import DAY
from ...config import Config
from .labelled_scores import LabelledScores, WindowScores


def max_alert_rate(rows: LabelledScores | None, usual: float, config: Config) -> float:
    """The highest plausible share of alerts among all rows.

    It is `gate.max_alert_factor` times the highest of three rates: the share of rows that are
    illicit, the alert budget, and the usual alert rate. So a model may alert far more than a
    champion that has gone blind, as long as the labels bear it out.

    Args:
        rows: Recent rows with their labels, if there are any. Biased labels must be corrected.
        usual: The alert rate so far. One flood does not excuse another, so it counts only up to
            `gate.max_base_rate`.
        config: The stream's settings.
    """
    usual = min(usual, config.gate.max_base_rate)
    illicit = rows.illicit_share if rows else 0
    return min(config.gate.max_alert_factor * max(illicit, config.train.alert_budget, usual), 1)


Signal = Literal["alert_rate", "scores"]
_Changes = Iterator[tuple[Signal, str]]
_Blocks = NDArray[np.float64]  # [blocks, 5]: the alert rate, the quantiles as logits, the size

_REFERENCE_DAYS = 30
_RECENT_DAYS = (1, 3)  # a sharp change shows in one day, a milder one in three
HISTORY_DAYS = _REFERENCE_DAYS + max(_RECENT_DAYS)
_PARTS_OF_A_DAY = (4, 24)  # short windows are also compared in blocks of six hours and of one
_MIN_BLOCK_SIZE = 200  # scores
_QUANTILES = (0.1, 0.5, 0.9)

# On a large stream anything is significant, so a change must also be of some size.
_MIN_RATE_FACTOR = 1.5
_MIN_LOGIT_SHIFT = 0.5
_DROP_CONFIDENCE = 0.99


class ScoreDriftDetector:
    """Detects a change in one shard's alert rate or scores, by Student's t-test.

    Fraud comes in bursts, so the spread is that of earlier blocks, not that of counting. Each model
    is compared only with itself. Until it has enough days of its own, its alert rate is held to a
    limit instead, so that a promotion cannot hide a flood of alerts.

    Args:
        config: The stream's settings.
        max_alert_rate: Gives that limit, from the highest alert rate of the days before.
    """

    def __init__(self, config: Config, max_alert_rate: Callable[[float], float]) -> None:
        self._config, self._max_alert_rate = config, max_alert_rate
        self._window_length, self._day = config.spec.length, config.periods.day
        self._min_reference = 6 if self._day == 1 else 7  # the hours of each day of the week
        # The last window and the alert rate of each recent block, whichever model scored it.
        self._alert_rates: deque[tuple[int, float]] = deque()
        self._start_model("")

    def add(self, scored: WindowScores) -> dict[Signal, str]:
        """Take in the next window. Return a description of each signal that has changed."""
        if scored.model != self._model:
            self._start_model(scored.model)
        changes: dict[Signal, str] = {}
        for _ in self._consecutive.add(scored):
            changes.update(self._flood(scored))
        for cycle in self._parts_of_day:
            for part in cycle.add(scored):
                changes.update(self._changes_in_part(cycle, part))
        for _ in self._days.add(scored):
            changes.update(self._changes_in_days(self._days.blocks(0)))
        return changes

    def _start_model(self, model: str) -> None:
        length, self._model = self._window_length, model
        day = DAY if self._day > 1 else length
        counts = [count for count in _PARTS_OF_A_DAY if length <= day // count]
        self._days = _BlockCycle(length, day, parts=1)
        self._parts_of_day = [_BlockCycle(length, day // count, count) for count in counts]
        self._consecutive = _BlockCycle(length, max(day // 24, length), parts=1)

    def _flood(self, scored: WindowScores) -> _Changes:
        """Test the latest block against the limit, unless the model has a reference of its own."""
        rate, *_, size = self._consecutive.blocks(0)[-1]
        earlier = self._alert_rates
        if len(self._days.blocks(0)) < self._min_reference:
            # Less than a day says nothing about the other hours.
            known = bool(earlier) and scored.window - earlier[0][0] >= self._day
            highest = max(each for _, each in earlier) if known else 1
            if rate > min(highest, self._config.gate.max_base_rate):  # the limit is never lower
                limit = min(self._max_alert_rate(highest), 1)
                chance = bdtrc(round(rate * size) - 1, int(size), limit)
                if chance < self._config.drift.significance:
                    detail = (
                        f"Version {scored.model} alerts on {rate:.2%} of the rows. The labels and "
                        f"the earlier alert rates allow for {limit:.2%} at most."
                    )
                    yield "alert_rate", detail
                    return
        earlier.append((scored.window, rate))
        while earlier[0][0] <= scored.window - _REFERENCE_DAYS * self._day:
            earlier.popleft()

    def _changes_in_days(self, blocks: _Blocks) -> _Changes:
        """Compare the last day, and the last three, with the days before."""
        for count in _RECENT_DAYS:
            before, now = blocks[:-count], blocks[-count:]
            if len(before) < self._min_reference:
                return
            usual = before.mean(axis=0, keepdims=True)
            # One burst of fraud moves a quantile far, so a single day's quantiles do not count.
            quantiles = _QUANTILES if count > 1 else ()
            yield from _changes(before, now, usual, quantiles, self._config.drift.significance)

    def _changes_in_part(self, cycle: "_BlockCycle", part: int) -> _Changes:
        """Compare a part of the day with the same part of the days before.

        The day's parts share the significance between them. A short block is moved far by one
        burst of fraud or by daylight saving time, so it must also lie well outside the range of
        all the earlier blocks of its own part and of the two parts beside it.
        """
        blocks = cycle.blocks(part)
        before, now = blocks[:-1], blocks[-1:]
        if len(before) >= self._min_reference:
            usual = np.concatenate([before, cycle.blocks(part - 1), cycle.blocks(part + 1)])
            significance = self._config.drift.significance / cycle.parts
            for signal, detail in _changes(before, now, usual, _QUANTILES[:2], significance):
                yield signal, f"{detail} That is against the same hours of earlier days."


def _changes(
    before: _Blocks, now: _Blocks, usual: _Blocks, quantiles: tuple[float, ...], significance: float
) -> _Changes:
    """The signals in which `now` differs significantly from `before`, and is far from `usual`."""
    old, new = before.mean(axis=0), now.mean(axis=0)
    low, high = usual.min(axis=0), usual.max(axis=0)
    if new[0] >= _MIN_RATE_FACTOR * high[0] or _MIN_RATE_FACTOR * new[0] <= low[0]:
        # On this scale a share's variance is 1/4n, whatever the share.
        rates = (np.arcsin(np.sqrt(each[:, 0])) for each in (before, now))
        if _p_value(*rates, min_spread=0.5 / np.sqrt(now[:, -1].min())) < significance:
            yield "alert_rate", f"The alert rate has gone from {old[0]:.2%} to {new[0]:.2%}."
    for column, quantile in enumerate(quantiles, 1):
        median = np.median(now[:, column])
        large = max(median - high[column], low[column] - median) >= _MIN_LOGIT_SHIFT
        if large and _p_value(before[:, column], now[:, column]) < significance / len(quantiles):
            was, is_now = expit([old[column], new[column]])
            name = f"{quantile * 100:.0f}th percentile"
            yield "scores", f"The scores' {name} has gone from {was:.2g} to {is_now:.2g}."


def _p_value(
    before: NDArray[np.float64], now: NDArray[np.float64], min_spread: float = 1e-9
) -> float:
    """The p-value of a two-sided t-test for equal means, with the spread of `before`."""
    error = max(before.std(ddof=1), min_spread) * np.sqrt(1 / len(before) + 1 / len(now))
    return float(2 * stdtr(len(before) - 1, -abs(now.mean() - before.mean()) / error))


class _BlockCycle:
    """Pools windows into blocks, and keeps the latest for each part of a cycle such as the day.

    A part that ends with too few scores keeps them, and goes on when it comes round again.

    Args:
        window_length: In ticks.
        part_length: In ticks. A window belongs to the part in which it starts.
        parts: How many parts the cycle has.
    """

    def __init__(self, window_length: int, part_length: int, parts: int) -> None:
        self._window_length, self._part_length, self.parts = window_length, part_length, parts
        self._open: int | None = None  # counts parts from the origin
        self._pooled: dict[int, list[WindowScores]] = defaultdict(list)
        self._blocks: list[deque[list[float]]] = [deque(maxlen=HISTORY_DAYS) for _ in range(parts)]

    def blocks(self, part: int) -> _Blocks:
        """A part's blocks, oldest first."""
        return np.array(self._blocks[part % self.parts]).reshape(-1, len(_QUANTILES) + 2)

    def add(self, scored: WindowScores) -> Iterator[int]:
        """Take in the next window, and yield each part that gains a block."""
        start = scored.window * self._window_length
        current = start // self._part_length
        if self._open is not None and self._open != current:  # its last windows were empty
            yield from self._close(self._open)
        self._open = current
        self._pooled[current % self.parts].append(scored)
        if (start + self._window_length) // self._part_length != current:
            yield from self._close(current)

    def _close(self, number: int) -> Iterator[int]:
        self._open, part = None, number % self.parts
        if sum(len(each.scores) for each in self._pooled[part]) >= _MIN_BLOCK_SIZE:
            windows = self._pooled.pop(part)
            scores = np.concatenate([each.scores for each in windows])
            alert_rate = sum(int(each.alerts.sum()) for each in windows) / len(scores)
            quantiles = logit(np.quantile(scores, _QUANTILES).clip(1e-12, 1 - 1e-12))
            self._blocks[part].append([alert_rate, *quantiles, len(scores)])
            yield part


def quality_drop(rows: LabelledScores, expected: float, config: Config) -> str | None:
    """Describe the drop if PR-AUC is surely well below `expected`, the model's in validation."""
    floor = expected * (1 - config.drift.pr_auc_drop)
    if (found := pr_auc(rows.labels, rows.scores)) >= floor:
        return None
    ranking = Ranking(rows.labels, rows.scores)
    bootstrap = Bootstrap(rows.labels, rows.origins, config.periods.day)
    if bootstrap.confidence(lambda weights: ranking.pr_auc(weights) < floor) < _DROP_CONFIDENCE:
        return None
    return (
        f"PR-AUC is {found:.3f} on the latest {len(rows.labels):,} mature labels, and was "
        f"{expected:.3f} in validation."
    )
