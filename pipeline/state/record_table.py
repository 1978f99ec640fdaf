"""A hash table of fixed-size records that is read and written a whole array at a time."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...streams.windowing.spec import NEVER
from .hash_table import HashTable, Rows
from .keys import Keys

Records = NDArray[Any]  # a structured array

_EXPORTED_AT_ONCE = 1 << 17


class RecordTable:
    """Records by `key`. One that was last `seen` over `lifetime` windows ago counts as absent.

    Its room is only reclaimed when the table fills, but no result depends on when that is.
    `blank` gives each further field's value in a new record, and so its type and shape.

    It writes only to the last of its shelves, which hides the others. So a copy costs nothing.
    """

    def __init__(self, lifetime: int, **blank: NDArray[Any] | np.generic) -> None:
        blank = {"key": np.uint64(0), "seen": np.int64(NEVER), **blank}
        dtype = np.dtype(
            [(name, each.dtype, each.shape) for name, each in blank.items()], align=True
        )
        self._blank = np.zeros(1, dtype)
        for name, value in blank.items():
            self._blank[name] = value
        self._lifetime = lifetime
        self._oldest = NEVER + 1
        self._shelves = [self._new_shelf()]

    def advance(self, window: int) -> None:
        self._oldest = window - self._lifetime

    def get(self, keys: Keys) -> Records:
        """Copies of the keys' records. An absent one is blank, and `seen` at NEVER."""
        keys, records = np.require(keys, np.uint64, ["C", "W"]), self._blanks(len(keys))
        records["key"] = keys
        for shelf in self._shelves:
            shelf.read(keys, self._oldest, _words(records))
        return records

    def put(self, records: Records) -> None:
        """Store records whose keys differ."""
        self._shelves[-1].write(_words(records), self._oldest)

    def fork(self) -> "RecordTable":
        """A copy to try things on, which is good until this table is next written to."""
        forked = copy(self)
        forked._shelves = [*self._shelves, self._new_shelf()]
        return forked

    def freeze(self) -> "RecordTable":
        """A copy that another thread can export while this table goes on, until `thaw`."""
        frozen = copy(self)
        self._shelves = [*self._shelves, self._new_shelf()]
        return frozen

    def thaw(self) -> None:
        *self._shelves, newer = self._shelves
        self._shelves[-1].write(newer.rows, self._oldest)

    @property
    def size(self) -> int:
        """How many records it holds, counting those that it has yet to find expired."""
        return sum(shelf.count for shelf in self._shelves)

    @property
    def nbytes(self) -> int:
        return sum(shelf.nbytes for shelf in self._shelves)

    def export(self) -> Iterator[pa.Table]:
        """The live records, in one part or more."""
        [shelf], dtype = self._shelves, self._blank.dtype
        names = [name for name in dtype.names or () if dtype[name].itemsize]
        for start in range(0, max(shelf.count, 1), _EXPORTED_AT_ONCE):
            part = shelf.rows[start : start + _EXPORTED_AT_ONCE].reshape(-1).view(dtype)
            live = part.compress(part["seen"] >= self._oldest)
            yield pa.table({name: _to_arrow(live[name]) for name in names})

    def restore(self, parts: Iterable[pa.Table]) -> None:
        """Fill an empty table with what `export` gave."""
        for saved in parts:
            records = self._blanks(len(saved))
            for name in saved.column_names:
                column: Any = saved[name].combine_chunks()
                flat = column.flatten() if records[name].ndim > 1 else column
                records[name] = flat.to_numpy(zero_copy_only=False).reshape(records[name].shape)
            self.put(records)

    def _new_shelf(self) -> HashTable:
        return HashTable(self._blank.itemsize // 8)

    def _blanks(self, count: int) -> Records:
        # NumPy copies a structured array field by field, and plain words far faster.
        return _words(self._blank).repeat(count, axis=0).reshape(-1).view(self._blank.dtype)


def copy_of(records: Records) -> Records:
    return _words(records).flatten().view(records.dtype)


def _words(records: Records) -> Rows:
    return records.view(np.int64).reshape(len(records), records.itemsize // 8)


def _to_arrow(column: NDArray[Any]) -> pa.Array:
    flat = pa.array(column.ravel())
    if column.ndim == 1:
        return flat
    return pa.FixedSizeListArray.from_arrays(flat, int(np.prod(column.shape[1:])))
