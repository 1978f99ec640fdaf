"""An account's activity over horizons of a day to a year."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ....streams.records.times import TimeAxis
from ....streams.windowing.spec import NEVER
from ...state.memory.records import HORIZON_DAYS, ILLICIT, LICIT, SIDES
from ...state.record_table import Records, copy_of
from ..formatting import money, share
from ..in_window_specs import VERBS
from ..ratio import ratio
from ..spec import Columns, FeatureSpec, Values
from .phrases import Times, about

_DAY, _WEEK, _MONTH, _YEAR = HORIZON_DAYS


def columns(activity: Records, now: NDArray[np.int64] | int, axis: TimeAxis) -> Columns:
    """The columns of some accounts' activity, whose counters have been decayed to `now`."""
    first, rows = activity["first"], len(activity)
    # Each is [sides, horizons, rows], and `labels` is the two of them that count labels.
    by_counter = np.ascontiguousarray(activity["sums"].transpose(2, 1, 3, 0))
    count, amount, new, illicit, licit, *_ = by_counter
    labels, mean_amount = by_counter[ILLICIT : LICIT + 1], ratio(amount, count)
    growth = np.log1p(mean_amount[:, 1]) - np.log1p(mean_amount[:, -1])
    levels = (count, new, illicit, licit, mean_amount, ratio(illicit, illicit + licit))
    by_side = np.concatenate([*levels, *_age(labels), growth[:, None]], axis=1)
    found: Columns = {"age": np.where(first == NEVER, 0, now - first) / axis.day}
    found.update(zip(_COLUMNS, by_side.reshape(len(_COLUMNS), rows), strict=True))
    return found


def decayed(activity: Records, now: int, axis: TimeAxis) -> Records:
    """A copy of stored records, with their counters as of `now`."""
    activity = copy_of(activity)
    last = np.maximum(*activity["last"].T)
    idle = (np.where(last == NEVER, 0, now - last) / axis.day).clip(min=0).astype(np.float32)
    activity["sums"] *= np.exp(-idle[:, None] / np.array(HORIZON_DAYS, np.float32))[:, None, None]
    return activity


def specs(times: Times) -> Iterator[FeatureSpec]:
    """Declare `columns`, and the flag `new`."""

    def age(values: Values) -> str:
        days = times.axis.day / times.axis.second
        return "new" if values["new"] else times.elapsed(values["age"] * days)

    yield FeatureSpec("age", "time since {account} was first seen", "duration", ("new", "age"), age)
    for side in SIDES:
        yield from _side_specs(side, times)


def _side_specs(side: str, times: Times) -> Iterator[FeatureSpec]:
    payments = f"payments that {{account}} {VERBS[side]}"

    def estimates(values: Values, counter: str, *horizons: int) -> str:
        counts = ((values[f"{side}_{counter}.{days}d"], days) for days in horizons)
        return ", ".join(f"{about(count)} in {times.span(days)}" for count, days in counts)

    def labelled(values: Values, label: str) -> str:
        if about(values[f"{side}_{label}.{_YEAR}d"]) == "none":
            return "none"
        text = estimates(values, label, _MONTH, _YEAR)
        part = values[f"{side}_illicit_share.{_MONTH}d"] if label == "illicit" else 0
        return f"{text}; {share(part)} of those lately labelled" if part > 0 else text

    def mean_amount(values: Values) -> str:
        means = ((values[f"{side}_mean_amount.{days}d"], days) for days in (_WEEK, _YEAR))
        return ", ".join(f"{money(mean)} over {times.span(days)}" for mean, days in means)

    yield FeatureSpec(
        name=f"past_{side}_count",
        description=payments,
        unit="count",
        columns=_names(side, "count"),
        phrase=lambda values: estimates(values, "count", _DAY, _MONTH),
    )
    yield FeatureSpec(
        name=f"past_{side}_new",
        description=f"first {payments} "
        + ("to an account" if side == "out" else "from an account"),
        unit="count",
        columns=_names(side, "new"),
        phrase=lambda values: estimates(values, "new", _WEEK, _YEAR),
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


def _age(by_horizon: NDArray[np.float32]) -> NDArray[np.floating]:
    """The age in days that a counter's events would have if they were all of one age.

    Each age comes from one horizon and the next, so the first tells of the latest events. The
    horizons are the last axis but one.
    """
    shares = ratio(by_horizon[..., :-1, :], by_horizon[..., 1:, :])
    return -np.log(np.maximum(shares, 1e-12)) / _RATES


_RATES = -np.diff(1 / np.array(HORIZON_DAYS))[:, None].astype(np.float32)
_LEVELS = ("count", "new", "illicit", "licit", "mean_amount", "illicit_share")
_COLUMNS = [
    name
    for side in SIDES
    for name in (
        *(name for level in _LEVELS for name in _names(side, level)),
        *_ages(side, "illicit"),
        *_ages(side, "licit"),
        f"{side}_amount_growth",
    )
]
