"""A table's layer in memory: a hash table of fixed capacity, with linear probing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....models.core import inline
from .pointers import KEY, WORD, Address, Pointer, words_at

Rows = NDArray[np.int64]  # [rows, words]

# A memtable as kernels see it.
_SLOTS, _MASK, _ROWS, _WIDTH, _CAPACITY, _COUNT = range(6)
# A slot has its row's number, counting from 1, below the high half of the row's key. So a search
# fetches no row but the one that it wants.
_NUMBER = 2**32 - 1


class Memtable:
    """Rows of 64-bit words, in the order in which they were added, under an index of their keys.

    It never grows, so that no write waits for a rehash. The system gives it memory as it fills.

    Attributes:
        address: By which kernels read and write it.
    """

    def __init__(self, width: int, capacity: int) -> None:
        self.width, self.capacity = width, capacity
        self._rows = np.empty((capacity, width), np.int64)
        self._slots = np.zeros(1 << (3 * capacity // 2).bit_length(), np.int64)
        fields = self._slots.ctypes.data, len(self._slots) - 1, self._rows.ctypes.data, width
        self._fields = np.array([*fields, capacity, 0])
        self.address = self._fields.ctypes.data

    def __len__(self) -> int:
        return self._fields.item(_COUNT)

    @property
    def rows(self) -> Rows:
        return self._rows[: len(self)]

    @property
    def nbytes(self) -> int:
        """The memory that it has touched."""
        return self.rows.nbytes + min(self._slots.nbytes, len(self) * 4_096)


@inline
def first_slot(memtable: Pointer, key: Any) -> Address:
    """Where the search for a key begins."""
    return memtable[_SLOTS] + WORD * (key & memtable[_MASK])


@inline
def likely_row(memtable: Pointer, key: Any) -> Address:
    """The row in a key's first slot if that seems to be the key's, or 0. It fetches no row."""
    slot = words_at(first_slot(memtable, key))[0]
    return _row(memtable, slot & _NUMBER) if (slot ^ key) & ~_NUMBER == 0 else 0


@inline
def search(memtable: Pointer, key: Any) -> tuple[Any, Address]:
    """A key's slot and its row, or else the empty slot that it would take and 0."""
    slots, slot = words_at(memtable[_SLOTS]), key & memtable[_MASK]
    while slots[slot]:
        row = _row(memtable, slots[slot] & _NUMBER)
        if (slots[slot] ^ key) & ~_NUMBER == 0 and words_at(row)[KEY] == key:
            return slot, row
        slot = (slot + 1) & memtable[_MASK]
    return slot, 0


@inline
def room(memtable: Pointer) -> int:
    return memtable[_CAPACITY] - memtable[_COUNT]


@inline
def next_row(memtable: Pointer) -> Address:
    """The row that `insert` will add. There must be room for it."""
    return _row(memtable, memtable[_COUNT] + 1)


@inline
def insert(memtable: Pointer, slot: Any, key: Any) -> None:
    """Add `next_row` under a key, in the empty slot that `search` gave."""
    memtable[_COUNT] += 1
    words_at(memtable[_SLOTS])[slot] = key & ~_NUMBER | memtable[_COUNT]


@inline
def _row(memtable: Pointer, number: Any) -> Address:
    return memtable[_ROWS] + WORD * memtable[_WIDTH] * (number - 1)
