"""Rows as a run stores them: *entries* of varying length, one after another, in order of key.

An entry is its key, a header, and the rest of its row up to the last word that is not zero. So a
list takes only the room that it has filled. The header's low 16 bits are the entry's length in
words, and the others a checksum of the entry. Keys are ordered as unsigned numbers.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....models.core import in_place, inline, kernel
from ..keys import mix
from .memtable import Rows
from .pointers import KEY, SEEN, WORD, Address, words_at

Entries = NDArray[np.int64]

HEADER = 1
_LENGTH = 2**16 - 1
_ODD = 0x1E3779B97F4A7C15


@inline
def length_of(header: Any) -> Any:
    return header & _LENGTH


@inline
def prefix_of(key: Any) -> Any:
    """A key's high 32 bits. Keys are hashes, so these are spread evenly."""
    return np.int64(np.uint64(key) >> np.uint64(32))


@inline
def _header_for(entry: Address, length: Any) -> Any:
    words = words_at(entry)
    total = (words[KEY] + length) * _ODD
    for n in range(HEADER + 1, length):
        total += words[n] * (_ODD + 2 * n)
    return np.int64(mix(np.uint64(total))) & ~_LENGTH | length


@inline
def is_whole(entry: Address, end: Address) -> bool:
    """Whether an entry stops by the address `end`, and has the right checksum."""
    header = words_at(entry)[HEADER]
    length = length_of(header)
    return HEADER + SEEN < length <= (end - entry) // WORD and header == _header_for(entry, length)


@kernel
def encode(rows: Rows, order: NDArray[np.int64]) -> Entries:
    """The entries of the rows at some positions."""
    entries, at = np.empty(len(order) * (rows.shape[1] + HEADER), np.int64), 0
    for position in order:
        row, width = rows[position], rows.shape[1]
        while width > SEEN + 1 and row[width - 1] == 0:
            width -= 1
        entry = np.int64(entries.ctypes.data) + WORD * at
        words = words_at(entry)
        words[KEY] = row[KEY]
        for n in range(SEEN, width):
            words[HEADER + n] = row[n]
        words[HEADER] = _header_for(entry, HEADER + width)
        at += HEADER + width
    return entries[:at]


@kernel
def decode(entries: Entries, width: int) -> Rows:
    """The rows of some entries."""
    count, at = 0, 0
    while at < len(entries):
        count, at = count + 1, at + length_of(entries[at + HEADER])
    rows, at = np.zeros((count, width), np.int64), 0
    for row in rows:
        row[KEY], length = entries[at], length_of(entries[at + HEADER])
        for n in range(SEEN, length - HEADER):
            row[n] = entries[at + HEADER + n]
        at += length
    return rows


@in_place
def span_of(entries: Entries, first: int, stop: int) -> tuple[int, int]:
    """Where the entries with prefixes from `first` to `stop` are, or (−1, −1) if any is damaged."""
    address, start, at = np.int64(entries.ctypes.data), 0, 0
    while at < len(entries):
        if not is_whole(address + WORD * at, address + WORD * len(entries)):
            return -1, -1
        prefix = prefix_of(entries[at])
        if prefix >= stop:
            break
        at += length_of(entries[at + HEADER])
        start = at if prefix < first else start
    return start, at


@kernel
def merge(newer: Entries, older: Entries, kept_from: int) -> Entries:
    """One entry for each key, the newer if both have one, unless it was seen before `kept_from`."""
    merged, size = np.empty(len(newer) + len(older), np.int64), 0
    new, new_end = np.int64(newer.ctypes.data), np.int64(newer.ctypes.data) + WORD * len(newer)
    old, old_end = np.int64(older.ctypes.data), np.int64(older.ctypes.data) + WORD * len(older)
    while new < new_end or old < old_end:
        takes_new, takes_old = new < new_end, old < old_end
        if takes_new and takes_old:
            new_key, old_key = np.uint64(words_at(new)[KEY]), np.uint64(words_at(old)[KEY])
            takes_new, takes_old = new_key <= old_key, old_key <= new_key
        entry = words_at(new if takes_new else old)
        if entry[HEADER + SEEN] >= kept_from:
            target = words_at(np.int64(merged.ctypes.data) + WORD * size)
            for n in range(length_of(entry[HEADER])):
                target[n] = entry[n]
            size += length_of(entry[HEADER])
        if takes_new:
            new += WORD * length_of(words_at(new)[HEADER])
        if takes_old:
            old += WORD * length_of(words_at(old)[HEADER])
    return merged[:size]
