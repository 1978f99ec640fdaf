"""Lets a number be taken back out of a tree of maxima.

A node holds only the greatest number of its time. So where several share a time, each also gets a
*slot*: a row beside the tree. The first of them has the slot 0, which is written when the second
comes.
"""

import math
from typing import Any

import numpy as np

from ....models.core import in_place
from ..keys import combine_two
from ..storage import SEEN, Handle, edit, find
from .time_tree import OWN, Trees, as_float, replace_own, root_of

_COUNT = OWN  # the word of the list's own row that has its length


@in_place
def note_number(
    trees: Trees, table: Handle, owner: Any, time: int, number: float, earlier: float, seen: int
) -> int:
    """Give a slot to a number that has been inserted at a time, whose maximum was `earlier`."""
    key = _list_of(trees, owner, time)
    exists, listed = find(table, key)
    slot = listed[_COUNT] if exists else int(not math.isnan(earlier))
    if slot:
        if not exists:
            _fill(table, key, 0, earlier, seen)
        _fill(table, key, slot, number, seen)
        listed = edit(table, key)
        listed[SEEN], listed[_COUNT] = seen, slot + 1
    return slot


@in_place
def take_back(trees: Trees, table: Handle, owner: Any, time: int, slot: int, seen: int) -> None:
    """Remove the number in a slot."""
    key, greatest = _list_of(trees, owner, time), math.nan
    exists, listed = find(table, key)
    if exists:
        count = listed[_COUNT]
        _fill(table, key, slot, math.nan, seen)
        for other in range(count):
            number = as_float(find(table, combine_two(key, other))[1][OWN])
            greatest = number if math.isnan(greatest) or number > greatest else greatest
    replace_own(trees, table, owner, time, (greatest, 0.0, 0.0))


@in_place
def _list_of(trees: Trees, owner: Any, time: int) -> Any:
    return combine_two(~root_of(trees, owner, time), time)


@in_place
def _fill(table: Handle, key: Any, slot: int, number: float, seen: int) -> None:
    row = edit(table, combine_two(key, slot))
    row[SEEN], row[OWN] = seen, np.float64(number).view(np.int64)
