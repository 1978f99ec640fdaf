"""An open-addressing hash table of fixed-size rows, with its loops compiled by Numba."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...models.core.jit import inline, kernel
from .keys import Keys

Rows = NDArray[np.int64]  # [rows, words]

_EMPTY = -1
_MIN_CAPACITY = 1_024
_MOVED_AT_ONCE = 1 << 18


class Handle(NamedTuple):
    """A table as a kernel reads and writes it, one row at a time, by `load` and `store`.

    Attributes:
        used: [1]. The number of rows in use.
        blank: The row that stands for an absent one.
        oldest: Rows that were last seen before this window count as absent.
    """

    slots: NDArray[np.int32]
    rows: Rows
    used: NDArray[np.int64]
    blank: NDArray[np.int64]
    oldest: int


class HashTable:
    """Rows of 64-bit words, in the order of their arrival, under an index with linear probing.

    A row's first word is its key, and its second the window in which it was last seen. Rows seen
    before `oldest` have expired, and their memory is reclaimed when the table fills. Growing never
    holds two copies of the rows.

    Args:
        words: The width of a row.
    """

    def __init__(self, words: int) -> None:
        self._count = np.zeros(1, np.int64)
        self._rows: Rows = np.empty((0, words), np.int64)
        self._make_room(0, 0)

    @property
    def count(self) -> int:
        return self._count.item()

    @property
    def rows(self) -> Rows:
        """A view of all rows, which is invalid after the next `write`."""
        return self._rows[: self.count]

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes + self._slots.nbytes

    def read(self, keys: Keys, oldest: int, out: Rows) -> None:
        """Overwrite the rows of `out` whose keys are here, and were seen at `oldest` or later."""
        _read(self._rows, _find(self._slots, self._rows, keys.view(np.int64)), oldest, out)

    def write(self, rows: Rows, oldest: int) -> None:
        """Insert rows, or overwrite those that have their keys."""
        if self.count + len(rows) > len(self._rows):
            self._make_room(len(rows), oldest)
        self._count[0] = _write(self._slots, self._rows, self.count, rows)

    def handle(self, room: int, blank: NDArray[np.int64], oldest: int) -> Handle:
        """A handle through which up to `room` rows may be added, until the table is next used."""
        if self.count + room > len(self._rows):
            self._make_room(room, oldest)
        return Handle(self._slots, self._rows, self._count, blank, oldest)

    def _make_room(self, more: int, oldest: int) -> None:
        self._count[0] = _compact(self._rows, self.count, oldest)
        wanted = max(_MIN_CAPACITY, (self.count + more) * 3 // 2)
        if not 0.9 * wanted <= len(self._rows) <= 2 * wanted:
            self._move(wanted)
        self._slots = np.full(1 << (2 * len(self._rows) - 1).bit_length(), _EMPTY, np.int32)
        _index(self._slots, self._rows, self.count)

    def _move(self, capacity: int) -> None:
        """Reallocate, shrinking the old array as the new one fills. Untouched pages are free."""
        old, words = self._rows, self._rows.shape[1]
        self._rows = np.empty((capacity, words), np.int64)
        for start in reversed(range(0, self.count, _MOVED_AT_ONCE)):
            stop = min(start + _MOVED_AT_ONCE, self.count)
            self._rows[start:stop] = old[start:stop]
            old.resize((start, words), refcheck=False)


@inline
def _slot_of(slots: NDArray[np.int32], rows: Rows, key: int) -> int:
    """The key's slot, or the empty one that it would take."""
    slot = key & (len(slots) - 1)
    while slots[slot] != _EMPTY and rows[slots[slot], 0] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@inline
def _copy(source: Rows, row: int, target: Rows, place: int) -> None:
    for word in range(source.shape[1]):
        target[place, word] = source[row, word]


@inline
def load(table: Handle, key: Any, out: NDArray[np.int64]) -> None:
    """Copy a key's row to `out`, or a blank one with that key."""
    row = table.slots[_slot_of(table.slots, table.rows, int(np.int64(key)))]
    source = (
        table.rows[row] if row != _EMPTY and table.rows[row, 1] >= table.oldest else table.blank
    )
    for word in range(len(source)):
        out[word] = source[word]
    out[0] = np.int64(key)


@inline
def store(table: Handle, row: NDArray[np.int64]) -> None:
    """Insert a row, or overwrite the one with its key. One that has expired is never inserted."""
    slot = _slot_of(table.slots, table.rows, row[0])
    if table.slots[slot] == _EMPTY:
        if row[1] < table.oldest:
            return
        table.slots[slot] = table.used[0]
        table.used[0] += 1
    target = table.rows[table.slots[slot]]
    for word in range(len(target)):
        target[word] = row[word]


@kernel
def _find(slots: NDArray[np.int32], rows: Rows, keys: NDArray[np.int64]) -> NDArray[np.int32]:
    # A loop with no branch has many cache misses under way at once. So the first probe has its own.
    found = np.empty(len(keys), np.int32)
    for n in range(len(keys)):
        found[n] = slots[keys[n] & (len(slots) - 1)]
    for n in range(len(keys)):
        if found[n] != _EMPTY:
            found[n] = slots[_slot_of(slots, rows, keys[n])]
    return found


@kernel
def _read(rows: Rows, found: NDArray[np.int32], oldest: int, out: Rows) -> None:
    for n in range(len(found)):
        if found[n] != _EMPTY and rows[found[n], 1] >= oldest:
            _copy(rows, found[n], out, n)


@kernel
def _write(slots: NDArray[np.int32], rows: Rows, count: int, new: Rows) -> int:
    for n in range(len(new)):
        slot = _slot_of(slots, rows, new[n, 0])
        if slots[slot] == _EMPTY:
            slots[slot], count = count, count + 1
        _copy(new, n, rows, slots[slot])
    return count


@kernel
def _compact(rows: Rows, count: int, oldest: int) -> int:
    kept = 0
    for row in range(count):
        if rows[row, 1] >= oldest:
            if kept < row:
                _copy(rows, row, rows, kept)
            kept += 1
    return kept


@kernel
def _index(slots: NDArray[np.int32], rows: Rows, count: int) -> None:
    for row in range(count):
        slot = rows[row, 0] & (len(slots) - 1)
        while slots[slot] != _EMPTY:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = row
