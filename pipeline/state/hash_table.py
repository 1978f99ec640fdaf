"""An open-addressing hash table of fixed-size rows, with its loops compiled by Numba."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...models.core.jit import inline, kernel
from .keys import Keys

Rows = NDArray[np.int64]  # [rows, words]

_MIN_CAPACITY = 1_024
# A new generation has room for half as many rows again. Moving four rows for each that is written
# empties the old one before that room is used up.
_MOVED_PER_WRITE = 4
_MOVED_AT_ONCE = 1 << 18
# Rows are added in order, but a new index is hit all over at once, and the system would have to
# clear all its pages then. So it is cleared bit by bit while the last eighth of the table fills.
_CLEARED_FROM, _CLEARED_PER_WRITE = 7 / 8, 48


class Generation(NamedTuple):
    """Rows under an index with linear probing.

    Attributes:
        slots: A row's number, counting from 1, or 0 in an empty slot. A number beyond the end of
            `rows` is that of a row which has moved to the next generation.
    """

    slots: NDArray[np.int32]
    rows: Rows


NO_ROWS = Generation(np.zeros(1, np.int32), np.empty((0, 2), np.int64))


class Handle(NamedTuple):
    """A table as a kernel reads and writes it, one row at a time, by `find` and `edit`.

    `load` and `store` do the same by way of a copy.

    Attributes:
        top: Where rows are written, and looked for first.
        used: [1]. The number of its rows that are in use.
        below: Where they are looked for next, in order, up to the first that is empty.
        blank: The row that stands for an absent one.
        oldest: Rows that were last seen before this window count as absent.
    """

    top: Generation
    used: NDArray[np.int64]
    below: tuple[Generation, ...]
    blank: NDArray[np.int64]
    oldest: int


class HashTable:
    """Rows of 64-bit words, which grow in number without any write having to wait for them all.

    A row's first word is its key, and its second the window in which it was last seen. A table that
    fills starts a new generation, and each later write moves a few of the older rows there. Those
    seen before `kept_from` are left behind, which is how memory is reclaimed. The older generation
    shrinks as it empties, so growing never holds two copies of the rows.

    Args:
        words: The width of a row.

    Attributes:
        newer: The generation that is written to.
        used: [1]. The number of its rows that are in use.
        older: The rows that have yet to move. One whose key is in `newer` too is outdated.
    """

    def __init__(self, words: int) -> None:
        self.newer = Generation(
            _slots_for(_MIN_CAPACITY), np.empty((_MIN_CAPACITY, words), np.int64)
        )
        self.older, self.used = NO_ROWS, np.zeros(1, np.int64)
        self._limit = _MIN_CAPACITY
        self._next_slots, self._cleared = NO_ROWS.slots, 0

    @property
    def count(self) -> int:
        return self.used.item() + len(self.older.rows)

    @property
    def nbytes(self) -> int:
        """The memory that it has touched."""
        indexes = self.newer.slots, self.older.slots, self._next_slots[: self._cleared]
        return self.count * self.newer.rows.strides[0] + sum(each.nbytes for each in indexes)

    def settled_rows(self, kept_from: int) -> Rows:
        """Finish any move, and return a view of all rows. It is invalid after the next write."""
        self._move(len(self.older.rows), kept_from, 0)
        return self.newer.rows[: self.count]

    def read(self, keys: Keys, oldest: int, out: Rows) -> None:
        """Overwrite the rows of `out` whose keys are here, and were seen at `oldest` or later."""
        for slots, rows in (self.older, self.newer):
            if len(rows):
                _read(rows, _find(slots, rows, keys.view(np.int64)), oldest, out)

    def write(self, rows: Rows, kept_from: int) -> None:
        """Insert rows, or overwrite those that have their keys."""
        self.make_room(len(rows), kept_from)
        _write(*self.newer, self.used, rows)

    def make_room(self, more: int, kept_from: int) -> None:
        """Let `newer` take so many more rows, with work that is in proportion to their number."""
        if self.older is NO_ROWS and self.used.item() + more <= _CLEARED_FROM * self._limit:
            return
        if self.count + more > self._limit:
            self.settled_rows(kept_from)
        if self.count + more > self._limit:
            self._start_generation(_capacity_for(self.count + more))
        elif self.older is NO_ROWS:
            self._clear_next_slots(self.count + more)
        self._move(_MOVED_PER_WRITE * more, kept_from, more)

    def _clear_next_slots(self, count: int) -> None:
        if not self._cleared:
            self._next_slots = _slots_for(_capacity_for(self._limit))
        due = int((count - _CLEARED_FROM * self._limit) * _CLEARED_PER_WRITE)
        self._next_slots[self._cleared : max(due, 0)] = 0
        self._cleared = max(self._cleared, due)

    def _start_generation(self, capacity: int) -> None:
        slots, words = self._next_slots, self.newer.rows.shape[1]
        if 2 * len(slots) < 3 * capacity:  # a large write has outrun it
            slots = _slots_for(capacity)
        self.newer.rows.resize((self.count, words), refcheck=False)
        self.older, self.newer = (
            self.newer,
            Generation(slots, np.empty((capacity, words), np.int64)),
        )
        self.used[0], self._limit = 0, capacity
        self._next_slots, self._cleared = NO_ROWS.slots, 0

    def _move(self, most: int, kept_from: int, more: int) -> None:
        """Move some older rows. After the last, fit the limit to those kept, and `more`."""
        rows = self.older.rows
        if self.older is NO_ROWS:
            return
        remaining = max(len(rows) - most, 0)
        while len(rows) > remaining:
            first = max(len(rows) - _MOVED_AT_ONCE, remaining)
            _adopt(*self.newer, self.used, rows[first:], kept_from)
            rows.resize((first, rows.shape[1]), refcheck=False)
        if not remaining:
            self.older, self._limit = NO_ROWS, min(self._limit, _capacity_for(self.count + more))


def _capacity_for(count: int) -> int:
    return max(_MIN_CAPACITY, count * 3 // 2)


def _slots_for(capacity: int) -> NDArray[np.int32]:
    """An empty index. The system clears each of its pages only when that is first touched."""
    return np.zeros(1 << (2 * capacity - 1).bit_length(), np.int32)


@inline
def _slot_of(slots: NDArray[np.int32], rows: Rows, key: int) -> int:
    """The key's slot, or the empty one that it would take."""
    slot = key & (len(slots) - 1)
    while slots[slot] and (slots[slot] > len(rows) or rows[slots[slot] - 1, 0] != key):
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@inline
def _place_for(slots: NDArray[np.int32], rows: Rows, used: NDArray[np.int64], key: int) -> int:
    """The position of the key's row, which is added if there is none."""
    slot = _slot_of(slots, rows, key)
    if not slots[slot]:
        used[0] += 1
        slots[slot] = used[0]
    return slots[slot] - 1


@inline
def _copy(source: Rows, row: int, target: Rows, place: int) -> None:
    for word in range(source.shape[1]):
        target[place, word] = source[row, word]


@inline
def find(table: Handle, key: Any) -> tuple[Rows, int]:
    """The array that holds a key's row, and its position there, or −1. It is only to be read."""
    (slots, rows), signed, n = table.top, int(np.int64(key)), 0
    row = slots[_slot_of(slots, rows, signed)] - 1
    while row < 0 and n < len(table.below) and len(table.below[n].rows):
        slots, rows = table.below[n]
        row, n = slots[_slot_of(slots, rows, signed)] - 1, n + 1
    return rows, row if row >= 0 and rows[row, 1] >= table.oldest else -1


@inline
def load(table: Handle, key: Any, out: NDArray[np.int64]) -> bool:
    """Copy a key's row to `out`, or a blank one with that key. Return whether it has a row."""
    rows, row = find(table, key)
    for word in range(len(table.blank)):
        out[word] = rows[row, word] if row >= 0 else table.blank[word]
    out[0] = np.int64(key)
    return row >= 0


@inline
def edit(table: Handle, key: Any) -> int:
    """The position in `table.top` of a key's row, to be changed in place. A new one is blank."""
    (slots, rows), end = table.top, table.used[0]
    slot = _slot_of(slots, rows, int(np.int64(key)))
    if not slots[slot] or rows[slots[slot] - 1, 1] < table.oldest:
        load(table, key, rows[slots[slot] - 1 if slots[slot] else end])
        if not slots[slot]:
            slots[slot] = table.used[0] = end + 1
    return slots[slot] - 1


@inline
def store(table: Handle, row: NDArray[np.int64]) -> None:
    """Insert a row, or overwrite the one with its key."""
    slots, rows = table.top
    place = _place_for(slots, rows, table.used, row[0])
    for word in range(rows.shape[1]):
        rows[place, word] = row[word]


@kernel
def _find(slots: NDArray[np.int32], rows: Rows, keys: NDArray[np.int64]) -> NDArray[np.int32]:
    # A loop with no branch has many cache misses under way at once. So the first probe has its own.
    found = np.empty(len(keys), np.int32)
    for n in range(len(keys)):
        found[n] = slots[keys[n] & (len(slots) - 1)]
    for n in range(len(keys)):
        if found[n]:
            found[n] = slots[_slot_of(slots, rows, keys[n])]
    return found


@kernel
def _read(rows: Rows, found: NDArray[np.int32], oldest: int, out: Rows) -> None:
    for n in range(len(found)):
        if found[n] and rows[found[n] - 1, 1] >= oldest:
            _copy(rows, found[n] - 1, out, n)


@kernel
def _write(slots: NDArray[np.int32], rows: Rows, used: NDArray[np.int64], new: Rows) -> None:
    for n in range(len(new)):
        _copy(new, n, rows, _place_for(slots, rows, used, new[n, 0]))


@kernel
def _adopt(
    slots: NDArray[np.int32], rows: Rows, used: NDArray[np.int64], older: Rows, kept_from: int
) -> None:
    """Insert the `older` rows that are to be kept, unless their keys have newer ones."""
    for n in range(len(older)):
        if older[n, 1] >= kept_from:
            end = used[0]
            if _place_for(slots, rows, used, older[n, 0]) == end:
                _copy(older, n, rows, end)
