"""A hash table of fixed-size records that is read and written a whole array at a time."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...streams.windowing.spec import FOREVER, NEVER
from .hash_table import NO_ROWS, Generation, Handle, HashTable, Rows
from .keys import Keys
from .numbering import as_keys

Records = NDArray[Any]  # a structured array

_EXPORTED_AT_ONCE = 1 << 17
_MOST_BELOW = 6  # generations under the top one, in the fork of a fork of a table that is frozen


class RecordTable:
    """A copy-on-write stack of hash tables, whose records are found by their `key`.

    Writes go to the top layer and reads prefer it, so `fork` and `freeze` only push an empty layer.

    Args:
        lifetime: A record that was last `seen` more than so many windows ago counts as absent. Its
            memory is reclaimed only when the table fills, and no result depends on when that is.
        blank: Each further field's value in a new record, which also gives its type and shape.
    """

    def __init__(self, lifetime: int, **blank: NDArray[Any] | np.generic) -> None:
        blank = {"key": np.uint64(0), "seen": np.int64(NEVER), **blank}
        dtype = np.dtype(
            [(name, each.dtype, each.shape) for name, each in blank.items()], align=True
        )
        self._blank = np.zeros(1, dtype)
        for name, value in blank.items():
            self._blank[name] = value
        self._blank_words = as_words(self._blank)[0]
        self._lifetime = lifetime
        self._oldest, self._held_at = NEVER + 1, FOREVER
        self._layers = [self._new_layer()]

    @property
    def dtype(self) -> np.dtype:
        return self._blank.dtype

    def advance(self, window: int) -> None:
        """Move to `window`, from which the records' ages are counted."""
        self._oldest = window - self._lifetime

    def hold_at(self, window: int) -> None:
        """Reclaim only what has expired by `window`, so that `advance` may go past it and back."""
        self._held_at = window

    def get(self, keys: Keys) -> Records:
        """Copies of the keys' records. An absent one is blank, and `seen` at NEVER."""
        keys, records = as_keys(np.asarray(keys, np.uint64)), self._blanks(len(keys))
        records["key"] = keys
        for layer in self._layers:
            layer.read(keys, self._oldest, as_words(records))
        return records

    def put(self, records: Records) -> None:
        """Store records. No two may have the same key."""
        self._layers[-1].write(as_words(records), self._kept_from)

    def handle(self, room: int) -> Handle:
        """The table for a kernel that adds at most `room` records. It is good for one call."""
        top = self._layers[-1]
        top.make_room(room, self._kept_from)
        below = (top.older,) if len(self._layers) == 1 else self._generations_below()
        return Handle(top.newer, top.used, below, self._blank_words, self._oldest)

    def fork(self) -> Self:
        """A copy whose writes leave this table alone. It is valid until this table is written."""
        forked = copy(self)
        forked._layers = [*self._layers, self._new_layer()]
        return forked

    def freeze(self) -> Self:
        """A copy that another thread can export while this table goes on, until `thaw`."""
        self.written()  # the other thread needs rows that stay where they are
        frozen = copy(self)
        self._layers = [*self._layers, self._new_layer()]
        return frozen

    def thaw(self) -> None:
        """Merge what has been written since `freeze` into the layer below."""
        written = self.written()
        self._layers = self._layers[:-1]
        self.put(written)

    def written(self) -> Records:
        """A view of the top layer's records: in a fork, those written since it was made."""
        return self._layers[-1].settled_rows(self._kept_from).reshape(-1).view(self.dtype)

    @property
    def size(self) -> int:
        """How many records it holds, counting those that it has yet to find expired."""
        return sum(layer.count for layer in self._layers)

    @property
    def nbytes(self) -> int:
        return sum(layer.nbytes for layer in self._layers)

    def export(self) -> Iterator[pa.Table]:
        """The live records, in one part or more."""
        records, dtype = self.written(), self._blank.dtype
        names = [name for name in dtype.names or () if dtype[name].itemsize]
        for start in range(0, max(len(records), 1), _EXPORTED_AT_ONCE):
            part = records[start : start + _EXPORTED_AT_ONCE]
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

    @property
    def _kept_from(self) -> int:
        return min(self._oldest, self._held_at - self._lifetime)

    def _generations_below(self) -> tuple[Generation, ...]:
        """Those under the top one, padded, since a kernel is compiled for each length."""
        every = [part for each in reversed(self._layers) for part in (each.newer, each.older)]
        below = [each for each in every[1:] if each is not NO_ROWS]
        return (*below, *[NO_ROWS] * (_MOST_BELOW - len(below)))

    def _new_layer(self) -> HashTable:
        return HashTable(self._blank.itemsize // 8)

    def _blanks(self, count: int) -> Records:
        # NumPy copies a structured array field by field, and plain words far faster.
        return self._blank_words[None].repeat(count, axis=0).reshape(-1).view(self._blank.dtype)


def copy_of(records: Records) -> Records:
    """`records.copy()`, but by whole words, which is far faster than field by field."""
    return as_words(records).flatten().view(records.dtype)


def as_words(records: Records) -> Rows:
    """A view of records as rows of 64-bit words."""
    return records.view(np.int64).reshape(len(records), records.itemsize // 8)


def _to_arrow(column: NDArray[Any]) -> pa.Array:
    flat = pa.array(column.ravel())
    if column.ndim == 1:
        return flat
    return pa.FixedSizeListArray.from_arrays(flat, int(np.prod(column.shape[1:])))
