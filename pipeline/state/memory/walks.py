"""Counts the walks of two to four steps between a payment's payer and its payee.

The walks follow the lists of counterparties, in either direction, and meet in the middle: two steps
from the payer are marked, and two steps from the payee read the marks. So an edge costs at most
2·(2K)² steps for lists of K, however many counterparties its accounts have had. No walk passes
through either end, so the pair's own payments take no part.

A step is a vector of `LANES` weights, and a walk weighs the product of its steps.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....models.core import in_place, inline
from ....models.kernels import Vector, full, load, map_chunks, store
from ..record_table import Records
from .records import COUNTERPARTIES

LANES = 8
# Lanes 0 to 3 count walks among recent pairs, by the sides of the first two steps from the payer:
# lane `2·first + second`. A walk of two steps has only one such step, and fills both its lanes.
NORMALISED = 4  # any age and direction, each step with its `weight`
RECENT = 5  # the same, among recent pairs
SIGNED = 6  # each step with its `weight` and its `sign`
ILLICIT = 7  # counts the walks whose steps are all known to be illicit

# The rows of a result. Each has a row for each side of each step from the payee.
TWO_STEPS, TWO_STEPS_LAST_ILLICIT, THREE_STEPS, FOUR_STEPS = 0, 2, 4, 6
ROWS = 10

# Multiplies a step's lanes, to keep it to those of its place and its side.
_MASKS = np.ones((4, LANES), np.float32)
_MASKS[:, :4] = [[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0], [0, 1, 0, 1]]
_FIRST, _SECOND = 0, 2
# A step's lanes are `weight · _BY_WEIGHT[kind] + _COUNTED[kind]`,
# and its kind is `3·recent + sign + 1`.
_KINDS = [(recent, sign) for recent in (0, 1) for sign in (-1, 0, 1)]
_BY_WEIGHT = np.array([[0, 0, 0, 0, 1, recent, sign, 0] for recent, sign in _KINDS], np.float32)
_COUNTED = np.array([[*[recent] * 4, 0, 0, 0, sign < 0] for recent, sign in _KINDS], np.float32)
_KIND_BITS = 3
_PAIRS_AT_ONCE = 8_192

# An entry of a list in a quarter of its bytes, since fetching those is what a walk costs. `to` is
# the account's number, shifted left to make room for the step's kind.
_STEP = np.dtype([("to", "u4"), ("weight", "f4")])

Matrix = NDArray[np.float32]


class Scratch(NamedTuple):
    """The working space of `count_walks`, and its constants.

    Attributes:
        steps: [lists, K]. Each list's entries as `_STEP`s, once `_pack` has written them.
        lengths: Each of those lists' length.
        marks: Two rows for each account that a payer reaches, for walks of one step and of two.
            They are few enough to stay in the processor's cache.
        slots: Each account's place in `marks`. Place 0 stays zero, for those that are not reached.
        reached: The account in each of those places.
    """

    steps: Records
    lengths: NDArray[np.uint8]
    marks: Matrix
    slots: NDArray[np.uint16]
    reached: NDArray[np.int64]
    masks: Matrix
    by_weight: Matrix
    counted: Matrix


def new_scratch(lists: int, accounts: int) -> Scratch:
    """Space for walks along so many lists, which name so many accounts."""
    steps, lengths = np.empty((lists, COUNTERPARTIES), _STEP), np.empty(lists, np.uint8)
    places = 2 + 2 * COUNTERPARTIES + (2 * COUNTERPARTIES) ** 2
    marks, reached = np.zeros((2 * places, LANES), np.float32), np.empty(places, np.int64)
    slots = np.zeros(accounts, np.uint16)
    return Scratch(steps, lengths, marks, slots, reached, _MASKS, _BY_WEIGHT, _COUNTED)


@in_place
def count_walks(
    lists: Records, payer: int, payee: int, since: int, scratch: Scratch, out: Matrix
) -> None:
    """Add the walks between two accounts to `out` [ROWS, LANES].

    Args:
        lists: The counterparties by number. An account's two sides are at `2·number + side`.
        since: The time from which a pair is recent.
    """
    for own in (2 * payer, 2 * payer + 1, 2 * payee, 2 * payee + 1):
        _pack(lists, own, since, scratch)
        for n in range(scratch.lengths[own]):
            for side in range(2):
                _pack(lists, 2 * _account(scratch, own, n) + side, since, scratch)
    _count(payer, payee, scratch, out)


def count_all_walks(
    lists: Records, payers: NDArray[np.int64], payees: NDArray[np.int64], since: int, accounts: int
) -> NDArray[np.float32]:
    """`count_walks` for each of some pairs, as [pairs, ROWS, LANES], on several threads."""
    packed, out = new_scratch(len(lists), 0), np.zeros((len(payers), ROWS, LANES), np.float32)
    _pack_all(lists, since, packed)

    def count(start: int, stop: int) -> None:
        scratch = new_scratch(0, accounts)._replace(steps=packed.steps, lengths=packed.lengths)
        _count_all(payers[start:stop], payees[start:stop], scratch, out[start:stop])

    map_chunks(count, len(payers), _PAIRS_AT_ONCE)
    return out


@in_place
def _pack_all(lists: Records, since: int, scratch: Scratch) -> None:
    for row in range(len(lists)):
        _pack(lists, row, since, scratch)


@in_place
def _count_all(
    payers: NDArray[np.int64], payees: NDArray[np.int64], scratch: Scratch, out: Matrix
) -> None:
    for n in range(len(payers)):
        _count(payers[n], payees[n], scratch, out[n])


@inline
def _pack(lists: Records, row: int, since: int, scratch: Scratch) -> None:
    scratch.lengths[row] = lists[row]["length"]
    for n in range(lists[row]["length"]):
        entry, step = lists[row]["entries"][n], scratch.steps[row, n]
        kind = 3 * (entry["time"] >= since) + np.int64(entry["sign"]) + 1
        step["to"], step["weight"] = (
            np.int64(entry["account"]) << _KIND_BITS | kind,
            entry["weight"],
        )


@inline
def _account(scratch: Scratch, row: Any, n: int) -> Any:
    return np.int64(scratch.steps[np.uint64(row), n]["to"] >> _KIND_BITS)


@inline
def _kind(scratch: Scratch, row: Any, n: int) -> Any:
    return np.int64(scratch.steps[np.uint64(row), n]["to"] & (2**_KIND_BITS - 1))


@inline
def _lanes(scratch: Scratch, row: Any, n: int) -> Vector:
    kind, weight = _kind(scratch, row, n), scratch.steps[np.uint64(row), n]["weight"]
    return weight * load(scratch.by_weight, kind, LANES) + load(scratch.counted, kind, LANES)


@inline
def _add(matrix: Matrix, row: Any, values: Vector) -> None:
    store(matrix, row, load(matrix, row, LANES) + values)


@in_place
def _count(payer: int, payee: int, scratch: Scratch, out: Matrix) -> None:
    if payer == payee:
        return
    reached = _mark(payer, payee, scratch)
    lengths, marks = scratch.lengths, scratch.marks
    for side in range(2):
        own = 2 * payee + side
        for n in range(lengths[own]):
            near = _account(scratch, own, n)
            if near == payer:
                continue
            last, one_step = _lanes(scratch, own, n), load(marks, _place(scratch, near), LANES)
            is_illicit = np.float32(_kind(scratch, own, n) % 3 == 0)
            _add(out, TWO_STEPS + side, last * one_step)
            _add(out, TWO_STEPS_LAST_ILLICIT + side, is_illicit * one_step)
            _add(out, THREE_STEPS + side, last * load(marks, _place(scratch, near) + 1, LANES))
            for onward in range(2):
                row, total = 2 * near + onward, full(0.0, LANES)
                for k in range(lengths[row]):
                    mark = load(marks, _place(scratch, _account(scratch, row, k)) + 1, LANES)
                    total += _lanes(scratch, row, k) * mark
                _add(out, FOUR_STEPS + 2 * side + onward, last * total)
    for slot in range(1, reached + 1):
        scratch.slots[np.uint64(scratch.reached[slot])] = 0
        store(marks, 2 * slot, full(0.0, LANES))
        store(marks, 2 * slot + 1, full(0.0, LANES))


@inline
def _mark(payer: int, payee: int, scratch: Scratch) -> int:
    """Mark the walks of one step and of two from the payer. Return how many accounts they reach."""
    lengths, marks, reached = scratch.lengths, scratch.marks, 0
    for side in range(2):
        own = 2 * payer + side
        for n in range(lengths[own]):
            near = _account(scratch, own, n)
            if near == payee:
                continue
            first = _lanes(scratch, own, n) * load(scratch.masks, _FIRST + side, LANES)
            place, reached = _reach(scratch, near, reached)
            _add(marks, place, first)
            for onward in range(2):
                row = 2 * near + onward
                masked = first * load(scratch.masks, _SECOND + onward, LANES)
                for k in range(lengths[row]):
                    place, reached = _reach(scratch, _account(scratch, row, k), reached)
                    _add(marks, place + 1, masked * _lanes(scratch, row, k))
    store(marks, _place(scratch, payer) + 1, full(0.0, LANES))
    store(marks, _place(scratch, payee) + 1, full(0.0, LANES))
    return reached


@inline
def _place(scratch: Scratch, account: Any) -> Any:
    return 2 * np.int64(scratch.slots[np.uint64(account)])


@inline
def _reach(scratch: Scratch, account: Any, reached: Any) -> tuple[Any, Any]:
    """Give an account a place in `marks` if it has none, with no branch to mispredict."""
    slot = np.int64(scratch.slots[np.uint64(account)])
    scratch.reached[np.uint64(reached + 1)] = account
    reached += slot == 0
    scratch.slots[np.uint64(account)] = slot = slot + (slot == 0) * reached
    return 2 * slot, reached
