"""Numbers a window's keys by hashing, which takes a fraction of the time of sorting them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.core.jit import kernel

Places = NDArray[np.int64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # spreads even consecutive values over the top bits


def number(values: NDArray[Any]) -> tuple[Places, Places]:
    """Number the distinct 64-bit values as they come. Return where each came, and all's numbers."""
    return _number(np.require(values, requirements=["C", "W"]).view(np.uint64))


def rank(values: NDArray[Any]) -> tuple[NDArray[Any], Places]:
    """`np.unique`, with the inverse. Only the distinct values are sorted."""
    first, numbers = number(values)
    order = np.argsort(distinct := values[first])
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return distinct[order], ranks[numbers]


def find(distinct: NDArray[Any], wanted: NDArray[Any]) -> Places:
    """Where each wanted value is among some that all differ, or −1."""
    places = number(np.concatenate([distinct, wanted]))[1][len(distinct) :]
    return np.where(places < len(distinct), places, -1)


@kernel
def _number(values: NDArray[np.uint64]) -> tuple[Places, Places]:
    bits = 1
    while 1 << bits < 2 * len(values):
        bits += 1
    slots = np.zeros(1 << bits, np.int32)  # a place in `values`, counting from 1
    first, numbers = np.empty(len(values), np.int64), np.empty(len(values), np.int64)
    count = 0
    for n in range(len(values)):
        slot = np.int64((values[n] * _GOLDEN) >> np.uint64(64 - bits))
        while slots[slot] and values[slots[slot] - 1] != values[n]:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot]:
            numbers[n] = numbers[slots[slot] - 1]
        else:
            slots[slot], first[count], numbers[n] = n + 1, n, count
            count += 1
    return first[:count], numbers
