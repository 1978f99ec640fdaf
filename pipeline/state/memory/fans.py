"""Sums up an account's lists of counterparties: how many are new, and how many are illicit."""

import numpy as np
from numpy.typing import NDArray

from ....models.core import in_place
from ..record_table import Records
from .records import RECENT_DAYS, SIDES

DEGREE_DAYS = (3, 10, RECENT_DAYS)
FANS = tuple(
    f"{side}_{name}"
    for side in SIDES
    for name in (*(f"partners.{days}d" for days in DEGREE_DAYS), "partners.illicit")
)

_PER_SIDE, _WIDTH = len(DEGREE_DAYS) + 1, len(FANS)


@in_place
def add_fans(lists: Records, account: int, now: int, day: int, out: NDArray[np.float32]) -> None:
    """Add the `FANS` of the account with this number to the first values of `out`."""
    for side in range(2):
        listed, first = lists[2 * account + side], side * _PER_SIDE
        for n in range(listed["length"]):
            entry = listed["entries"][n]
            for k in range(_PER_SIDE - 1):
                out[first + k] += now - entry["time"] <= DEGREE_DAYS[k] * day
            out[first + _PER_SIDE - 1] += entry["sign"] < 0


@in_place
def measure_fans(
    lists: Records, account: int, now: int, day: int, out: NDArray[np.float32]
) -> None:
    """Fill zeros [3, FANS] with an account's own, and its recent payees' and payers' means."""
    add_fans(lists, account, now, day, out[0])
    for side in range(2):
        listed, recent = lists[2 * account + side], np.float32(0)
        for n in range(listed["length"]):
            entry = listed["entries"][n]
            if now - entry["time"] <= RECENT_DAYS * day:
                add_fans(lists, int(np.int64(entry["account"])), now, day, out[1 + side])
                recent += np.float32(1)
        for k in range(_WIDTH):
            out[1 + side, k] /= recent
