"""An account's activity over horizons of a day to a year, and words that other features share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....models.core import inline, kernel
from ....streams.records import TimeAxis
from ....streams.windowing import NEVER
from ...state import Records, copy_of
from ...state.memory import AMOUNT, COUNT, HORIZON_DAYS, ILLICIT, LICIT, NEW, SIDES
from ..formatting import at_least, counted, duration, money, number, share
from ..in_window import VERBS, ratio_of_two
from ..spec import Block, FeatureSpec, Values


@dataclass(frozen=True, slots=True)
class Times:
    """Says durations in a stream's own unit: real time, or steps."""

    axis: TimeAxis

    def elapsed(self, seconds: float) -> str:
        """A time in seconds or steps, such as "40 minutes"."""
        return duration(seconds, stepped=self.axis.stepped)

    def span(self, days: float) -> str:
        """A horizon, such as "24 hours" or "30 days"."""
        if self.axis.stepped:
            return counted(math.ceil(days), "step")
        if days <= 1:
            return counted(24 * days, "hour")
        return "a year" if days == 365 else counted(days, "day")


def so_far(faded: float) -> str:
    """A count in which earlier payments have faded. It says nothing of any one period."""
    return "none" if (least := at_least(faded)) == "none" else f"{least} so far"


def capped(value: float, cap: int) -> str:
    """A count that stops at the length of a list."""
    return f"{cap} or more" if value >= cap else number(value)


def ordinal(value: float) -> str:
    """ "1st", "2nd", "11th"."""
    n = int(value) if 0 < value < 1e9 else 0
    suffix = "th" if n % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(n % 10, "th")
    return f"{n:,}{suffix}"


_DAY, _WEEK, _MONTH, _YEAR = HORIZON_DAYS


def block(activity: Records, now: NDArray[np.int64], axis: TimeAxis) -> Block:
    """The columns of some accounts' activity, whose counters have each been decayed to `now`."""
    return Block(_COLUMNS, _values(activity, now, axis.day))


def decayed(activity: Records, now: int, axis: TimeAxis) -> Records:
    """A copy of stored records, with their counters as of `now`."""
    activity = copy_of(activity)
    last = np.maximum(*activity["last"].T)
    idle = (np.where(last == NEVER, 0, now - last) / axis.day).clip(min=0).astype(np.float32)
    activity["sums"] *= np.exp(-idle[:, None] / np.array(HORIZON_DAYS, np.float32))[:, None, None]
    return activity


def specs(times: Times) -> Iterator[FeatureSpec]:
    """Declare `block`, and the flag `new`."""

    def age(values: Values) -> str:
        days = times.axis.day / times.axis.second
        return "new" if values["new"] else times.elapsed(values["age"] * days)

    yield FeatureSpec("age", "time since {account} was first seen", "duration", ("new", "age"), age)
    for side in SIDES:
        yield from _side_specs(side, times)


def _side_specs(side: str, times: Times) -> Iterator[FeatureSpec]:
    payments = f"payments that {{account}} {VERBS[side]}"

    def paced(values: Values, counter: str, days: int) -> str:
        total, lately = (values[f"{side}_{counter}.{each}d"] for each in (_YEAR, days))
        pace = (
            f", lately about {number(round(lately))} every {times.span(days)}"
            if lately >= 1.5
            else ""
        )
        return so_far(total) + pace

    def labelled(values: Values, label: str) -> str:
        if (text := so_far(values[f"{side}_{label}.{_YEAR}d"])) == "none":
            return text
        # Each is a mean of the labels' ages, so the latest label is no older than any of them.
        ages = zip(map(values.__getitem__, _ages(side, label)), _OLDEST, strict=True)
        if known := [age for age, oldest in ages if age < oldest]:
            text += f", the latest within {times.span(max(math.ceil(min(known) - 1e-3), 1))}"
        part = values[f"{side}_illicit_share.{_MONTH}d"] if label == "illicit" else 0
        return f"{text}; {share(part)} of those last labelled" if part > 0 else text

    def mean_amount(values: Values) -> str:
        lately, usually = (values[f"{side}_mean_amount.{days}d"] for days in (_WEEK, _YEAR))
        return f"{money(lately)} for the latest, {money(usually)} in the long run"

    yield FeatureSpec(
        name=f"past_{side}_count",
        description=payments,
        unit="count",
        columns=_names(side, "count"),
        phrase=lambda values: paced(values, "count", _DAY),
    )
    yield FeatureSpec(
        name=f"past_{side}_new",
        description=f"first {payments} "
        + ("to an account" if side == "out" else "from an account"),
        unit="count",
        columns=_names(side, "new"),
        phrase=lambda values: paced(values, "new", _WEEK),
    )
    yield FeatureSpec(
        name=f"past_{side}_amount",
        description=f"the mean of the {payments}",
        unit="money",
        columns=(*_names(side, "mean_amount"), f"{side}_amount_growth"),
        phrase=mean_amount,
    )
    yield FeatureSpec(
        name=f"past_{side}_illicit",
        description=f"illicit {payments}",
        unit="count",
        columns=(*_names(side, "illicit"), *_names(side, "illicit_share"), *_ages(side, "illicit")),
        phrase=lambda values: labelled(values, "illicit"),
    )
    yield FeatureSpec(
        name=f"past_{side}_licit",
        description=f"licit {payments}",
        unit="count",
        columns=(*_names(side, "licit"), *_ages(side, "licit")),
        phrase=lambda values: labelled(values, "licit"),
    )


def _names(side: str, measure: str) -> tuple[str, ...]:
    return tuple(f"{side}_{measure}.{days}d" for days in HORIZON_DAYS)


def _ages(side: str, label: str) -> tuple[str, ...]:
    return tuple(f"{side}_{label}_age.{days}d" for days in HORIZON_DAYS[:-1])


@kernel
def _values(activity: Records, now: NDArray[np.int64], day: int) -> NDArray[np.float32]:
    out = np.empty((_WIDTH, len(activity)), np.float32)
    for n, account in enumerate(activity):
        out[0, n] = 0 if account["first"] == NEVER else (now[n] - account["first"]) / day
        for side in range(2):
            _fill_side(account["sums"][side], out[1 + side * (_WIDTH // 2) :, n])
    return out


@inline
def _fill_side(sums: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    """Turn one side's counters [counters, horizons] into its columns: levels, ages, growth."""
    horizons = len(HORIZON_DAYS)
    for h in range(horizons):
        count, illicit, licit = sums[COUNT, h], sums[ILLICIT, h], sums[LICIT, h]
        mean, part = ratio_of_two(sums[AMOUNT, h], count), ratio_of_two(illicit, illicit + licit)
        for level, value in enumerate((count, sums[NEW, h], illicit, licit, mean, part)):
            out[level * horizons + h] = value
    k = len(_LEVELS) * horizons
    for label in (ILLICIT, LICIT):
        # The age in days that the labels would have if they were all of one age. Each comes from
        # one horizon and the next, so the first tells of the latest.
        for h in range(horizons - 1):
            part = ratio_of_two(sums[label, h], sums[label, h + 1])
            out[k], k = -np.log(np.maximum(part, np.float32(1e-12))) / _RATES[h], k + 1
    week, year = (_MEAN_AMOUNT * horizons + 1, (_MEAN_AMOUNT + 1) * horizons - 1)
    out[k] = np.log1p(out[week]) - np.log1p(out[year])


_RATES = -np.diff(1 / np.array(HORIZON_DAYS)).astype(np.float32)
_OLDEST = (27 / _RATES).tolist()  # days, past which each of those ages is cut off
_LEVELS = ("count", "new", "illicit", "licit", "mean_amount", "illicit_share")
_MEAN_AMOUNT = _LEVELS.index("mean_amount")
_COLUMNS = ["age"] + [
    name
    for side in SIDES
    for name in (
        *(name for level in _LEVELS for name in _names(side, level)),
        *_ages(side, "illicit"),
        *_ages(side, "licit"),
        f"{side}_amount_growth",
    )
]
_WIDTH = len(_COLUMNS)
