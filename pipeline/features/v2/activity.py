"""An account's activity over horizons of a day to a year."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ....streams.records.times import TimeAxis
from ....streams.windowing.spec import NEVER
from ...state.memory.records import COUNTERS, HORIZON_DAYS, SIDES
from ...state.record_table import Records, copy_of
from ..formatting import money, share
from ..in_window_specs import VERBS
from ..ratio import ratio
from ..spec import Columns, FeatureSpec, Values
from .phrases import Times, about

_DAY, _WEEK, _MONTH, _YEAR = HORIZON_DAYS


def columns(activity: Records, now: NDArray[np.int64] | int, axis: TimeAxis) -> Columns:
    """The columns of some accounts' activity, whose counters have been decayed to `now`."""
    unknown = activity["first"] == NEVER
    found: Columns = {"age": np.where(unknown, 0, now - activity["first"]) / axis.day}
    by_column = np.ascontiguousarray(np.moveaxis(activity["sums"], 0, -1))
    for side, name in enumerate(SIDES):
        sums = dict(zip(COUNTERS, by_column[side], strict=True))
        illicit, licit = sums["illicit"], sums["licit"]
        levels = {key: sums[key] for key in ("count", "new", "illicit", "licit")}
        levels["mean_amount"] = ratio(sums["amount"], sums["count"])
        levels["illicit_share"] = ratio(illicit, illicit + licit)
        for key, by_horizon in levels.items():
            found |= dict(zip(_names(name, key), by_horizon, strict=True))
        for key in ("illicit", "licit"):
            found |= {each: _age(sums[key], n) for n, each in enumerate(_ages(name, key))}
        _, week, _, year = np.log1p(levels["mean_amount"])
        found[f"{name}_amount_growth"] = week - year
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


def _age(by_horizon: NDArray[np.float32], n: int) -> NDArray[np.floating]:
    """The age in days that a counter's events would have if they were all of one age.

    It comes from the `n`th horizon and the next, so a lower `n` tells of the latest events.
    """
    rate = 1 / HORIZON_DAYS[n] - 1 / HORIZON_DAYS[n + 1]
    return -np.log(ratio(by_horizon[n], by_horizon[n + 1]).clip(min=1e-12)) / np.float32(rate)
