"""What every possible threshold would have done on some scored rows, and the choice among them."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from .errors import ModelError
from .settings import Target, Targets

UNREACHED = float(np.nextafter(1, 2))  # a threshold above every score

_STORED_POINTS = 4_000
_FEWEST_FOR_PRECISION = 10  # labelled rows, unless fewer are illicit

Column = NDArray[np.float64]


class UnreachableTarget(ModelError):
    """No threshold meets a target. `which` is "review" or "block"."""

    def __init__(self, which: str, message: str) -> None:
        super().__init__(f"The target for {which} cannot be met: {message}")
        self.which = which


class Thresholds(NamedTuple):
    """The scores from which a row is reviewed, and blocked. None: no score blocks."""

    review: float
    block: float | None = None


@dataclass(frozen=True, slots=True)
class ScoreCurve:
    """Running totals over rows, from the highest score down. The first point has no rows.

    The labelled rows are taken as a fair sample of all.

    Attributes:
        scores: The lowest score that each point takes in.
        floors: The lowest threshold that takes in no more: just above the next score.
        rows: All rows, labelled or not.
        illicit: The rows that are labelled illicit.
        licit: The rows that are labelled licit.
        money: The sum of the illicit rows' amounts.
        days: How long a time the rows cover.
    """

    scores: Column
    floors: Column
    rows: Column
    illicit: Column
    licit: Column
    money: Column
    days: float

    @classmethod
    def of(
        cls,
        labels: NDArray[np.int8],
        scores: Column,
        amounts: NDArray[Any] | None,
        days: float,
        weights: Column | None = None,
    ) -> Self:
        """The curve of some scored rows. A label that is neither 0 nor 1 is a missing one.

        In a sample, `weights` says how many rows each stands for.
        """
        order = np.argsort(-scores, kind="stable")
        counts = 1 if weights is None else weights[order]
        labels, scores = labels[order], scores[order]
        ends = np.flatnonzero(np.diff(scores, append=-np.inf))  # of runs of ties

        def running(values: NDArray[Any]) -> Column:
            return np.append(0, np.cumsum(values * counts, dtype=np.float64)[ends])

        return cls(
            scores=np.append(UNREACHED, scores[ends]),
            floors=np.append(np.nextafter(scores[ends], np.inf), 0),
            rows=running(np.ones(len(labels))),
            illicit=running(labels == 1),
            licit=running(labels == 0),
            money=running((labels == 1) * (0 if amounts is None else amounts[order])),
            days=days,
        )

    def choose(self, targets: Targets) -> Thresholds:
        """The thresholds that meet the targets. Whatever is blocked counts as an alert too.

        Raises:
            UnreachableTarget: If no threshold has the precision or blocks so few, or no fraud has
                a cost.
        """
        review, block = Target.parse(targets.review), Target.parse(targets.block)
        to_review = self._threshold("review", review, targets)
        to_block = self._threshold("block", block, targets)
        if to_review is None or to_block is None:
            to_review, to_block = self._least_loss(to_review, to_block, targets)
        return Thresholds(min(to_review, to_block), None if to_block > 1 else to_block)

    def figures(self, thresholds: Thresholds, targets: Targets) -> dict[str, float]:
        """What the thresholds do on these rows. docs/guides/thresholds.md lists the figures."""
        flagged, blocked = self._point(thresholds.review), self._point(thresholds.block)
        labelled = self.illicit + self.licit
        a_day = self.rows[-1] / labelled[-1] / self.days  # what one labelled row stands for
        of_review, of_block = self._losses(targets)
        blocks = self.rows[blocked] / self.days
        found = {
            "minority_f1": self._f1()[flagged],
            "precision": self._precision()[flagged],
            "recall": self.illicit[flagged] / self.illicit[-1],
            "alert_rate": self.rows[flagged] / self.rows[-1],
            "alerts_per_day": self.rows[flagged] / self.days,
            "blocks_per_day": blocks,
            "false_declines_per_day": blocks * self.licit[blocked] / max(labelled[blocked], 1),
            "money_caught_per_day": self.money[flagged] * a_day,
            "money_missed_per_day": (self.money[-1] - self.money[flagged]) * a_day,
            "loss_per_day": (of_review[flagged] + of_block[blocked]) * a_day,
        }
        return {name: float(value) for name, value in found.items()}

    def thinned(self, keep: Thresholds) -> Self:
        """A curve that is small enough to store: exact at the top and at `keep`, then coarser."""
        spread = np.geomspace(1, len(self.rows) - 1, _STORED_POINTS).round().astype(int)
        points = np.unique([0, *spread, *map(self._point, keep)])
        names = [each.name for each in fields(self) if each.name != "days"]
        return replace(self, **{name: getattr(self, name)[points] for name in names})

    def encode(self) -> bytes:
        """Serialise the curve as safetensors."""
        arrays = {each.name: np.asarray(getattr(self, each.name)) for each in fields(self)}
        return safetensors.numpy.save(arrays)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        return cls(days=arrays.pop("days").item(), **arrays)

    def _point(self, threshold: float | None) -> int:
        """The last point whose rows all reach a threshold."""
        return 0 if threshold is None else int(np.count_nonzero(self.scores[1:] >= threshold))

    def _f1(self) -> Column:
        return 2 * self.illicit / (self.illicit + self.licit + self.illicit[-1])

    def _precision(self) -> Column:
        return self.illicit / np.maximum(self.illicit + self.licit, 1)

    def _threshold(self, which: str, target: Target, targets: Targets) -> float | None:
        """The threshold for one target, or None for the least loss, which depends on the other."""
        match target.kind:
            case "f1":
                return float(self.scores[self._f1().argmax()])
            case "budget":
                return self._flagging(which, targets.alert_budget * self.rows[-1])
            case "per_day":
                return self._flagging(which, target.value * self.days)
            case "precision":
                return self._with_precision(which, target.value)
            case "score":
                return target.value
            case "never":
                return UNREACHED
            case "loss":
                if not self.money[-1] + targets.fraud_cost:
                    raise UnreachableTarget(which, "no fraud has an amount. Give a fraud_cost.")
                return None

    def _flagging(self, which: str, most: float) -> float:
        if 1 <= most < self.rows[1]:  # more rows tie at the highest score than the target allows
            if which == "review":
                return float(self.floors[1])  # too many alerts are better than none, for ever
            fewest = self.rows[1] / self.days
            raise UnreachableTarget(which, f"{fewest:,.1f} rows a day tie at the highest score.")
        return float(self.floors[np.count_nonzero(self.rows[1:] <= most)])

    def _with_precision(self, which: str, least: float) -> float:
        enough = self.illicit + self.licit >= min(_FEWEST_FOR_PRECISION, self.illicit[-1])
        precision = self._precision() * enough
        if precision.max() < least:
            raise UnreachableTarget(which, f"the best precision is {precision.max():.3f}.")
        # Among thresholds that catch as much, the highest raises the fewest false alarms.
        return float(self.scores[(self.illicit * (precision >= least)).argmax()])

    def _losses(self, targets: Targets) -> tuple[Column, Column]:
        """The loss if each point's rows are reviewed, and what blocking them instead adds to it.

        A review is taken to stop a fraud, and to let a licit payment through.
        """
        at_stake = self.money + targets.fraud_cost * self.illicit
        reviews = targets.review_cost * (self.illicit + self.licit)
        return at_stake[-1] - at_stake + reviews, targets.decline_cost * self.licit - reviews

    def _least_loss(
        self, review: float | None, block: float | None, targets: Targets
    ) -> tuple[float, float]:
        """Fill in each threshold that is None. The rows to block are among those flagged."""
        of_review, of_block = self._losses(targets)
        if review == UNREACHED:  # nobody reviews, so the choice is between blocking and allowing
            only = float(self.scores[(of_review + of_block).argmin()])
            return only, only
        if review is None:
            first = self._point(block)
            total = of_review + (np.minimum.accumulate(of_block) if block is None else 0)
            review = float(self.scores[first + total[first:].argmin()])
        if block is None:
            block = float(self.scores[of_block[: self._point(review) + 1].argmin()])
        return review, block
