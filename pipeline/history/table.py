"""A hash table of fixed-size records that is read and written a whole array at a time."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...streams.windows.spec import NEVER
from .keys import Keys

Records = NDArray[Any]  # a structured array

_EMPTY = -1


class Table:
    """Records by `key`. One that was last `seen` over `lifetime` windows ago counts as absent.

    Its room is only reclaimed when the table fills, but no result depends on when that is.
    `blank` gives each further field's value in a new record, and so its type and shape.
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
        self._rebuild(self._blank[:0], room=0)

    def advance(self, window: int) -> None:
        self._oldest = window - self._lifetime

    def get(self, keys: Keys) -> Records:
        """Copies of the keys' records. An absent one is blank, and `seen` at NEVER."""
        # Row −1 is a spare that always holds the blank.
        records = self._rows.take(self._find(keys))
        _bytes(records)[records["seen"] < self._oldest] = _bytes(self._blank)
        records["key"] = keys
        return records

    def put(self, records: Records) -> None:
        """Store records whose keys differ."""
        rows = self._find(records["key"])
        if self._count + np.count_nonzero(rows == _EMPTY) >= len(self._rows):
            self._rebuild(self._live(), room=len(records))
            rows = self._find(records["key"])
        new = np.flatnonzero(rows == _EMPTY)
        rows[new] = np.arange(self._count, self._count + len(new))
        self._count += len(new)
        _bytes(self._rows)[rows] = _bytes(records)
        self._index(rows[new])

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes + self._slots.nbytes

    def export(self) -> pa.Table:
        live = self._live()
        columns = {name: live[name] for name in live.dtype.names or () if live.dtype[name].itemsize}
        return pa.table({name: _to_arrow(column) for name, column in columns.items()})

    def restore(self, saved: pa.Table) -> None:
        records = self._blank.repeat(len(saved))
        for name in saved.column_names:
            column: Any = saved[name].combine_chunks()
            flat = column.flatten() if records[name].ndim > 1 else column
            records[name] = flat.to_numpy(zero_copy_only=False).reshape(records[name].shape)
        self._rebuild(records, room=0)

    def _live(self) -> Records:
        rows = self._rows[: self._count]
        return rows.compress(rows["seen"] >= self._oldest)

    def _rebuild(self, records: Records, room: int) -> None:
        self._count = len(records)
        self._rows = np.empty(max(1_024, (len(records) + room) * 3 // 2), self._blank.dtype)
        _bytes(self._rows)[: len(records)] = _bytes(records)
        _bytes(self._rows)[-1:] = _bytes(self._blank)
        self._slots = np.full(1 << (2 * len(self._rows)).bit_length(), _EMPTY, np.int32)
        self._index(np.arange(len(records)))

    def _find(self, keys: Keys) -> NDArray[np.int64]:
        """Each key's row, or _EMPTY. All keys take one step of linear probing together."""
        found = np.full(len(keys), _EMPTY)
        seeking, slots = np.arange(len(keys)), self._home(keys)
        while len(seeking):
            rows = self._slots[slots]
            taken = rows != _EMPTY
            hit = taken & (self._rows["key"][rows] == keys[seeking])
            found[seeking[hit]] = rows[hit]
            seeking, slots = seeking[taken & ~hit], self._next(slots[taken & ~hit])
        return found

    def _index(self, rows: NDArray[np.int64]) -> None:
        slots = self._home(self._rows["key"][rows])
        while len(rows):
            free = self._slots[slots] == _EMPTY
            self._slots[slots[free]] = rows[free]  # of several that want one slot, one gets it
            lost = self._slots[slots] != rows
            rows, slots = rows[lost], self._next(slots[lost])

    def _home(self, keys: Keys) -> NDArray[np.int64]:
        return keys.astype(np.int64) & (len(self._slots) - 1)

    def _next(self, slots: NDArray[np.int64]) -> NDArray[np.int64]:
        return (slots + 1) & (len(self._slots) - 1)


def _bytes(records: Records) -> NDArray[np.void]:
    """NumPy copies a structured array field by field, and opaque records far faster."""
    return records.view(np.dtype((np.void, records.itemsize)))


def _to_arrow(column: NDArray[Any]) -> pa.Array:
    flat = pa.array(column.ravel())
    if column.ndim == 1:
        return flat
    return pa.FixedSizeListArray.from_arrays(flat, int(np.prod(column.shape[1:])))
