"""Kernels that keep one account's decayed counters and its lists. Each takes single records."""

import math
from typing import Any

import numpy as np

from ....models.core import in_place
from ....streams.windowing import NEVER
from .records import (
    AMOUNT,
    COUNT,
    COUNTERS,
    HORIZON_DAYS,
    ILLICIT,
    LICIT,
    LOG_AMOUNT,
    LOG_AMOUNT_SQUARED,
    NEW,
)

Record = Any  # one element of a structured array

_HORIZONS, _COUNTERS = len(HORIZON_DAYS), len(COUNTERS)
_ROUNDING = 1e-5  # what may be left of a label, or of money, that has been taken back


@in_place
def clock(activity: Record) -> int:
    """The time as of which an account's counters are stored."""
    return max(activity["last"][0], activity["last"][1])


@in_place
def _weights(age: int, day: int) -> tuple[Any, Any, Any, Any]:
    """What is left of a payment at each horizon, after `age` ticks."""
    days = np.float32(max(age, 0) / day)
    return (
        math.exp(-days / np.float32(HORIZON_DAYS[0])),
        math.exp(-days / np.float32(HORIZON_DAYS[1])),
        math.exp(-days / np.float32(HORIZON_DAYS[2])),
        math.exp(-days / np.float32(HORIZON_DAYS[3])),
    )


@in_place
def decay(activity: Record, time: int, day: int) -> None:
    """Bring the counters forward to `time`. Only `count_payment` may follow, on a stored record."""
    if time > clock(activity) != NEVER:
        weights, sums = _weights(time - clock(activity), day), activity["sums"]
        for side in range(2):
            for counter in range(_COUNTERS):
                for h in range(_HORIZONS):
                    sums[side, counter, h] *= weights[h]


@in_place
def count_payment(
    activity: Record, side: int, time: int, amount: float, log_amount: float, new: bool, day: int
) -> None:
    """Add a payment to counters that have been decayed to its time, or are later still."""
    one, sums = np.float32(1), activity["sums"]
    late_by = clock(activity) - time
    weights = _weights(late_by, day) if late_by > 0 else (one, one, one, one)
    for h in range(_HORIZONS):
        sums[side, COUNT, h] += weights[h]
        sums[side, AMOUNT, h] += weights[h] * amount
        sums[side, NEW, h] += weights[h] * np.float32(new)
        sums[side, LOG_AMOUNT, h] += weights[h] * log_amount
        sums[side, LOG_AMOUNT_SQUARED, h] += weights[h] * log_amount * log_amount
    activity["last"][side] = max(activity["last"][side], time)
    if activity["first"] == NEVER:
        activity["first"] = time


@in_place
def count_label(activity: Record, side: int, time: int, illicit: int, licit: int, day: int) -> None:
    """Add a label on the payment of `time` to the counters or, with −1, take one back."""
    weights, sums = _weights(clock(activity) - time, day), activity["sums"]
    for counter, change in ((ILLICIT, illicit), (LICIT, licit)):
        for h in range(_HORIZONS):
            total = sums[side, counter, h] + np.float32(change) * weights[h]
            sums[side, counter, h] = 0 if change < 0 and total < _ROUNDING else total


@in_place
def count_money(activity: Record, side: int, time: int, change: float, day: int) -> None:
    """Add to the money that the payment of `time` has moved, or take from it."""
    weights, sums = _weights(clock(activity) - time, day), activity["sums"]
    for h in range(_HORIZONS):
        total = sums[side, AMOUNT, h] + change * weights[h]
        sums[side, AMOUNT, h] = total if total > _ROUNDING * sums[side, AMOUNT, h] else 0


@in_place
def push(listed: Record, replacing: int) -> Record:
    """Make room at the front of a list, and return that entry.

    The entry at `replacing` gives way or, if that is −1, the last one of a full list.
    """
    entries = listed["entries"]
    if replacing < 0:
        listed["length"] = min(listed["length"] + 1, len(entries))
        replacing = listed["length"] - 1
    for n in range(replacing, 0, -1):
        entries[n] = entries[n - 1]
    return entries[0]


@in_place
def position_of(listed: Record, account: np.uint64) -> int:
    """The place of an account in a list of counterparties or of a link's users, or −1."""
    for n in range(listed["length"]):
        if listed["entries"][n]["account"] == account:
            return n
    return -1
