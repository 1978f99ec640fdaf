"""Numbers a window's keys by hashing, which takes a fraction of the time of sorting them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.core import kernel

Positions = NDArray[np.int64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # spreads even consecutive values over the top bits


def number(values: NDArray[Any]) -> tuple[Positions, Positions]:
    """Number the distinct 64-bit values from 0, in the order in which they first occur.

    Returns the position of each distinct value's first occurrence, and the number of every value:
    `[7, 3, 7]` gives `[0, 1]` and `[0, 1, 0]`.
    """
    return _number(as_keys(values))


def as_keys(values: NDArray[Any]) -> NDArray[np.uint64]:
    """64-bit values in the one form for which kernels are compiled: contiguous and writable."""
    return (values if values.flags.carray else values.copy()).view(np.uint64)


def rank(values: NDArray[Any]) -> tuple[NDArray[Any], Positions]:
    """As `np.unique(values, return_inverse=True)`, but sorting only the distinct values."""
    first, numbers = number(values)
    order = np.argsort(found := values[first])
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return found[order], ranks[numbers]


def find(known: NDArray[Any], wanted: NDArray[Any]) -> Positions:
    """The position of each `wanted` value in `known`, which has no repeats, or −1."""
    positions = number(np.concatenate([known, wanted]))[1][len(known) :]
    return np.where(positions < len(known), positions, -1)


@kernel
def distinct(values: NDArray[np.uint64]) -> tuple[NDArray[np.uint64], Positions]:
    """As `number`, within a kernel, but with the distinct values and not their positions."""
    first, numbers = _number(values)
    found = np.empty(len(first), np.uint64)
    for n, position in enumerate(first):
        found[n] = values[position]
    return found, numbers


@kernel
def _number(values: NDArray[np.uint64]) -> tuple[Positions, Positions]:
    bits = 1
    while 1 << bits < 2 * len(values):
        bits += 1
    slots = np.zeros(1 << bits, np.int32)  # a position in `values`, counting from 1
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
