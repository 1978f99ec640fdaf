"""How kernels read and write a table's rows, through its `Handle`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....models.core import in_place, inline
from .entries import HEADER, length_of
from .memtable import first_slot, insert, likely_row, next_row, room, search
from .pointers import KEY, SEEN, WORD, Address, Pointer, is_on_disk, prefetch, read_ahead, words_at
from .run import block_for, bucket_for, entries_in, find_entry, may_hold

Handle = int  # the address of the words below

WIDTH = 0  # the words in a row
OLDEST = 1  # a row that was last seen before this window counts as absent
BLANK = 2  # the address of the row that stands for an absent one
SPARE = 3  # that of room for a row
RUNS, END = 4, 5  # the positions at which the layers turn from memtables to runs, and end
TOP = 6  # from here on, the layers' addresses, the newest first

# So many keys ahead of a look-up, each of the three lines that it will wait for is asked for.
_AHEAD = 8
# So many keys' pages are asked of the disk together, if a sample shows that any are not in memory.
_READ_TOGETHER, _SAMPLED_ONE_IN = 4_096, 64


@in_place
def load(table: Handle, key: Any, out: Address) -> bool:
    """Copy a key's row to `out`, or else a blank one with that key. Return whether it has one."""
    fields, row = words_at(table), words_at(out)
    found, stored = _locate(fields, key)
    is_live = found != 0 and words_at(found)[SEEN] >= fields[OLDEST]
    if not is_live:
        found, stored = fields[BLANK], fields[WIDTH]
    source = words_at(found)
    for n in range(SEEN, stored):
        row[n] = source[n]
    for n in range(stored, fields[WIDTH]):
        row[n] = 0
    row[KEY] = key
    return is_live


@inline
def find(table: Handle, key: Any) -> tuple[bool, Pointer]:
    """Whether a key has a row, and a copy of it that is good until the next `find`."""
    spare = words_at(table)[SPARE]
    return load(table, np.int64(key), spare), words_at(spare)


@inline
def reload(table: Handle, copy: Address) -> None:
    """Bring a row that has been loaded up to date with any `store` of its key since."""
    key = words_at(copy)[KEY]
    if search(words_at(words_at(table)[TOP]), key)[1]:
        load(table, key, copy)


@inline
def edit(table: Handle, key: Any) -> Pointer:
    """A key's row, to be changed in place. A new one is blank."""
    top, signed = words_at(words_at(table)[TOP]), np.int64(key)
    slot, row = search(top, signed)
    if not row:
        row = next_row(top)
        load(table, signed, row)
        insert(top, slot, signed)
    elif words_at(row)[SEEN] < words_at(table)[OLDEST]:
        load(table, signed, row)
    return words_at(row)


@inline
def store(table: Handle, source: Address) -> Pointer:
    """Insert a row, or overwrite the one with its key. Return the stored copy."""
    top, given = words_at(words_at(table)[TOP]), words_at(source)
    slot, row = search(top, given[KEY])
    if not row:
        row = next_row(top)
        insert(top, slot, given[KEY])
    stored = words_at(row)
    for n in range(words_at(table)[WIDTH]):
        stored[n] = given[n]
    return stored


@inline
def room_in(table: Handle) -> int:
    """How many more rows `edit` and `store` may add."""
    return room(words_at(words_at(table)[TOP]))


@in_place
def load_all(table: Handle, keys: NDArray[np.uint64], out: Address) -> None:
    """`load` each key's row, one after another from `out`, with many cache misses under way."""
    fields = words_at(table)
    for n in range(-3 * _AHEAD, len(keys)):
        for step in range(3):
            ahead = n + (3 - step) * _AHEAD
            if 0 <= ahead < len(keys):
                _prepare(fields, np.int64(keys[ahead]), step)
        if n >= 0:
            if n % _READ_TOGETHER == 0 and fields[RUNS] < fields[END]:
                _read_ahead(fields, keys[n : n + _READ_TOGETHER])
            load(table, np.int64(keys[n]), out + WORD * fields[WIDTH] * n)


@in_place
def store_all(table: Handle, rows: NDArray[np.int64]) -> None:
    """`store` each of some contiguous rows."""
    top = words_at(words_at(table)[TOP])
    for n in range(len(rows)):
        prefetch(first_slot(top, rows[min(n + _AHEAD, len(rows) - 1), KEY]))
        store(table, np.int64(rows[n].ctypes.data))


@inline
def _locate(fields: Pointer, key: Any) -> tuple[Address, Any]:
    """The newest row of a key, or 0, and how many of its words are stored. The first is no key."""
    for n in range(TOP, fields[RUNS]):
        _, row = search(words_at(fields[n]), key)
        if row:
            return row, fields[WIDTH]
    for n in range(fields[RUNS], fields[END]):
        entry = find_entry(words_at(fields[n]), key)
        if entry:
            return entry + WORD * HEADER, length_of(words_at(entry)[HEADER]) - HEADER
    return 0, 0


@inline
def _read_ahead(fields: Pointer, keys: NDArray[np.uint64]) -> None:
    """Ask the disk for all that some keys need. Faults in turn take four times as long."""
    is_cold = False
    for n in range(_SAMPLED_ONE_IN - 1, len(keys), _SAMPLED_ONE_IN):
        start, end = _bucket_in_runs(fields, np.int64(keys[n]))
        is_cold = is_cold or (start < end and is_on_disk(start, fields[SPARE]))
    for n in range(len(keys) * is_cold):
        start, end = _bucket_in_runs(fields, np.int64(keys[n]))
        if start < end:
            read_ahead(start, end)


@inline
def _bucket_in_runs(fields: Pointer, key: Any) -> tuple[Address, Address]:
    """The entries among which a key's row is likely to be, unless that is in a memtable."""
    for n in range(TOP, fields[END]):
        layer = words_at(fields[n])
        if n < fields[RUNS]:
            if likely_row(layer, key):
                break
        elif may_hold(layer, key):
            return entries_in(layer, bucket_for(layer, key))
    return 0, 0


@inline
def _prepare(fields: Pointer, key: Any, step: int) -> None:
    """Prefetch for a key: first the layers' indexes, then a row or a bucket, and then an entry."""
    for n in range(TOP, fields[RUNS]):
        memtable = words_at(fields[n])
        if step == 0:
            prefetch(first_slot(memtable, key))
        elif likely_row(memtable, key):
            prefetch(likely_row(memtable, key) + 64 * (step - 1))
            return
    for n in range(fields[RUNS], fields[END]):
        run = words_at(fields[n])
        if step == 0:
            prefetch(block_for(run, key))
        elif may_hold(run, key):
            bucket = bucket_for(run, key)
            start, end = (bucket, bucket + 1) if step == 1 else entries_in(run, bucket)
            for line in range(start, min(end, start + 512), 64):
                prefetch(line)
            return
