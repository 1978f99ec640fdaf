"""What a report says of the rows that a version has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ....models.core import UNLABELLED, Bootstrap, Ranking, ScoreCurve, Weights
from ...config import Config
from ...engine import Model, reaches_threshold
from .replay import UnseenRows

Mask = NDArray[np.bool_]

_MOST_GROUPS, _PERIODS = 15, 12
_SCORE_BINS = [0, 0.001, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95]
_STABILITY_BINS = [0.5, 0.75, 0.9, 0.95, 0.99]  # quantiles of the validation's scores


class Estimate(NamedTuple):
    """A figure, with its 95% interval."""

    value: float
    low: float
    high: float


class Group(NamedTuple):
    """Some rows, and how the scores at the close do on them. A figure that they lack is NaN.

    Attributes:
        recall: The share of its frauds that are flagged, by moment.
        shift: The population stability index of its scores, against the validation's.
    """

    name: Any
    rows: float
    frauds: int
    fraud_money: float
    alert_rate: float
    pr_auc: float
    precision: float
    recall: dict[str, float]
    shift: float


class Comparison(NamedTuple):
    """The version's PR-AUC against another scorer's, on the same rows."""

    moment: str
    rival: str
    frauds: int
    ours: Estimate
    theirs: Estimate
    lead: Estimate


@dataclass(frozen=True, slots=True)
class Measurement:
    """The figures of some `UnseenRows`.

    Attributes:
        thresholds: The review threshold of each moment at which the version scores.
    """

    rows: UnseenRows
    model: Model
    config: Config
    thresholds: dict[str, float]

    @classmethod
    def of(cls, rows: UnseenRows, model: Model, config: Config) -> Self:
        thresholds = {"arrival": model.arrival.threshold} if model.arrival else {}
        thresholds["close"] = model.detector.threshold
        if model.reviser:
            thresholds["revised"] = model.reviser.later_threshold
        return cls(rows, model, config, thresholds)

    @property
    def windows(self) -> range:
        return range(int(self._column("window").min()), int(self._column("window").max()) + 1)

    @property
    def is_sampled(self) -> bool:
        return bool(self._column("weight").max() > 1)

    @property
    def can_judge(self) -> bool:
        """Whether there are labels of both classes."""
        return _has_both(self._column("label"))

    def quality(self) -> dict[str, dict[str, Estimate]]:
        """By moment: `pr_auc`, `precision`, `recall`, and the share of the `money` caught."""
        known = self._known
        is_fraud, amounts = self._column("label")[known] == 1, self._column("amount")[known]
        rankings = {at: Ranking(is_fraud, self.rows.scores[at][known]) for at in self.thresholds}
        flagged = {at: self._flagged(at)[known] for at in self.thresholds}

        def figures(weights: Weights) -> list[float]:
            frauds, found = weights * is_fraud, []
            for at, own in flagged.items():
                caught = frauds[own].sum()
                found += [rankings[at].pr_auc(weights), _ratio(caught, weights[own].sum())]
                found += [
                    caught / frauds.sum(),
                    _ratio(frauds[own] @ amounts[own], frauds @ amounts),
                ]
            return found

        each, names = (
            iter(self._estimates(known, figures)),
            ("pr_auc", "precision", "recall", "money"),
        )
        return {at: {name: next(each) for name in names} for at in flagged}

    def comparisons(self) -> list[Comparison]:
        """The version beside the champion and the baselines, at each moment at which both score."""
        scores, amounts = self.rows.scores, self._column("amount")
        rivals = [(at, f"champion.{at}") for at in ("arrival", "close")]
        rivals += [
            (next(iter(self.thresholds)), name) for name in ("own_fields", "amount", "guessing")
        ]
        scores = scores | {"guessing": np.zeros(len(amounts))}
        scores |= {"amount": amounts} if np.ptp(amounts) else {}
        found = []
        for at, rival in (each for each in rivals if set(each) <= scores.keys()):
            shared = self._known & ~np.isnan(scores[rival])
            if _has_both(labels := self._column("label")[shared]):
                pair = [Ranking(labels, scores[name][shared]) for name in (at, rival)]

                def figures(weights: Weights, pair: list[Ranking] = pair) -> list[float]:
                    ours, theirs = (each.pr_auc(weights) for each in pair)
                    return [ours, theirs, ours - theirs]

                found.append(
                    Comparison(at, rival, int(labels.sum()), *self._estimates(shared, figures))
                )
        return found

    def curve(self, at: str) -> ScoreCurve:
        """What each threshold would have done until the last label that counts.

        As in validation, a row whose label does not count is an alert all the same.
        """
        windows = self._column("window")
        mature = windows <= windows[self._known].max()
        labels, amounts, weights = (self._column(n)[mature] for n in ("label", "amount", "weight"))
        days = self.config.days_in(int(np.ptp(windows[mature])) + 1)
        return ScoreCurve.of(labels, self.rows.scores[at][mature], amounts, days, weights)

    def calibration(self, at: str) -> list[tuple[float, float, float, int]]:
        """For each band of scores: its rows, their mean score, their share of fraud, its frauds."""
        known = self._known
        scores, weights = self.rows.scores[at][known], self._column("weight")[known]
        bins = np.digitize(scores, _SCORE_BINS)
        rows, total, frauds = (
            np.bincount(bins, weights * each) for each in (1, scores, self._column("label")[known])
        )
        used = np.flatnonzero(rows)
        return [(rows[n], total[n] / rows[n], frauds[n] / rows[n], round(frauds[n])) for n in used]

    def by_category(self) -> dict[str, list[Group]]:
        found = {}
        for name in self.config.edge_features.categories if self.config.task == "edge" else ():
            found[name] = self._groups(self._column(f"category.{name}"), np.ones_like(self._known))
        return found

    def by_fraud_kind(self, kinds: Mapping[int, str]) -> list[Group]:
        """Each kind's frauds, against all licit rows. `kinds` are by the rows' keys."""
        is_fraud = self._column("label") == 1
        named = np.full(len(is_fraud), "", object)
        named[is_fraud] = [kinds.get(key, "") for key in self._column("key")[is_fraud].tolist()]
        return self._groups(named, is_fraud, self._column("label") == 0) if any(named) else []

    def by_period(self) -> list[Group]:
        """Up to twelve runs of whole days, each named by its first window."""
        day, span = self.config.periods.day, self.windows
        length = -(-len(span) // (_PERIODS * day)) * day
        starts = span.start + (self._column("window") - span.start) // length * length
        return [self._group(each, starts == each) for each in np.unique(starts).tolist()]

    def _groups(self, names: NDArray[Any], among: Mask, beside: Mask | None = None) -> list[Group]:
        """A group for each name, those with the most frauds first. The rest are named None."""
        values, codes = np.unique(names, return_inverse=True)
        is_fraud = self._column("label") == 1
        frauds, rows = (np.bincount(codes, among * each) for each in (is_fraud, 1))
        order = [n for n in np.lexsort((-rows, -frauds)).tolist() if rows[n]]
        masks: list[tuple[Any, Mask]] = [
            (values[n], among & (codes == n)) for n in order[:_MOST_GROUPS]
        ]
        if rest := order[_MOST_GROUPS:]:
            masks.append((None, among & np.isin(codes, rest)))
        return [self._group(name, own if beside is None else own | beside) for name, own in masks]

    def _group(self, name: Any, own: Mask) -> Group:
        labels, weights = self._column("label"), self._column("weight")
        known, frauds, flagged = own & self._known, own & (labels == 1), self._flagged("close")
        scores, count = self.rows.scores["close"], int(frauds.sum())
        can_judge = _has_both(labels[known])
        return Group(
            name=name,
            rows=weights[own].sum(),
            frauds=count,
            fraud_money=self._column("amount")[frauds].sum(),
            alert_rate=weights[own & flagged].sum() / weights[own].sum(),
            pr_auc=Ranking(labels[known], scores[known]).pr_auc(weights[known])
            if can_judge
            else np.nan,
            precision=_ratio((frauds & flagged).sum(), weights[known & flagged].sum()),
            recall={
                at: _ratio((frauds & self._flagged(at)).sum(), count) for at in self.thresholds
            },
            shift=_stability_index(
                self.model.detector.operating_point.curve, scores[own], weights[own]
            ),
        )

    def _flagged(self, at: str) -> Mask:
        """The rows that alert at a moment. A revision takes no alert back."""
        if at == "revised":
            return self._flagged("close") | self._column("raised_later")
        return reaches_threshold(self.rows.scores[at], self.thresholds[at])

    def _estimates(self, among: Mask, figures: Any) -> list[Estimate]:
        weights = self._column("weight")[among]
        labels, origins = self._column("label")[among], self._column("origin")[among]
        bootstrap = Bootstrap(labels, origins, self.config.periods.day)
        low, high = bootstrap.interval(lambda resampled: figures(resampled * weights))
        return [Estimate(*each) for each in zip(figures(weights), low, high, strict=True)]

    @property
    def _known(self) -> Mask:
        return self._column("label") != UNLABELLED

    def _column(self, name: str) -> NDArray[Any]:
        return self.rows.columns[name]


def _has_both(labels: NDArray[Any]) -> bool:
    return bool((labels == 1).any() and (labels == 0).any())


def _ratio(part: Any, whole: Any) -> float:
    return float(part / whole) if whole else np.nan


def _stability_index(then: ScoreCurve | None, scores: NDArray[Any], weights: Weights) -> float:
    """The population stability index of some scores, in bins that are finest among the highest."""
    if then is None:
        return np.nan
    above = then.rows / then.rows[-1]
    points = np.unique(np.searchsorted(above, 1 - np.array(_STABILITY_BINS)))
    now = [weights[scores >= edge].sum() / weights.sum() for edge in then.scores[points]]
    before, after = (np.diff([0, *each, 1]).clip(min=1e-4) for each in (above[points], now))
    return float(np.sum((after - before) * np.log(after / before)))
