"""A table's layer on disk: an immutable file of little-endian 64-bit words.

    header      the fields of `_Header`
    filter      a split-block Bloom filter of the keys, 16 bits for each
    directory   where each bucket's entries begin. A bucket is an equal share of all keys.
    entries     see `entries`

So a key that is absent costs one cache line, and one that is present costs one read of the disk.
"""

import mmap
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from ....models.core import in_place, inline
from ....streams.errors import StorageError
from ....streams.windowing import NEVER
from .entries import HEADER, Entries, encode, is_whole, length_of, merge, prefix_of, span_of
from .folder import Folder, HeldFile
from .memtable import Memtable
from .pointers import KEY, SEEN, WORD, Address, Pointer, words_at

_MAGIC = int.from_bytes(b"deftrun2", "little")
_PREFIXES = 2**32
_BLOCK_WORDS, _KEYS_IN_A_BLOCK = 4, 16  # which lets 1 absent key in 700 through
_BUCKET_BYTES = 256
_SLICE_BYTES = 8 << 20  # so much is merged at a time
_CHECKED_WHOLE = 64 << 20  # a larger run's entries are checked only as they are read
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_NO_ENTRIES = np.empty(0, np.int64)
_DAMAGE = "A file of history is damaged. Run `deftstream verify`, and start again."

# A run as kernels see it.
_FILTER, _BLOCKS, _DIRECTORY, _BUCKETS, _ENTRIES = range(5)


class DamagedRun(StorageError):
    """A run's file is cut short, or is not as it was written."""


class _Header(NamedTuple):
    """A run's first words.

    Attributes:
        width: The words in a row.
        newest: The latest window in which any row was seen.
        blocks: The size of the filter.
        words: The size of the entries.
        checksum: Of the other fields, the filter and the directory.
    """

    magic: int
    width: int
    rows: int
    newest: int
    blocks: int
    buckets: int
    words: int
    checksum: int = 0

    @property
    def offsets(self) -> list[int]:
        """The words at which the filter, the directory and the entries begin, and the last end."""
        directory = len(self) + self.blocks * _BLOCK_WORDS
        entries = directory + self.buckets + 1
        return [len(self), directory, entries, entries + self.words]

    def signed(self, file: NDArray[np.int64]) -> "_Header":
        """The header with the checksum that it should have."""
        digest = xxh3_64(np.array(self[:-1]).data)
        digest.update(file[len(self) : self.offsets[2]].data)
        return self._replace(checksum=digest.intdigest() >> 1)


class Run:
    """An open run. It stays readable if its file is deleted or replaced.

    Args:
        place: Names the run in an error. By default, the file's path does.
        check: Whether to check every entry now, however large the run is.

    Attributes:
        address: By which kernels read it.
        archived_as: The path under which it has been in the archive, if any.
        width: The words in a row.
        newest: The latest window in which any row was seen.

    Raises:
        DamagedRun: If it is damaged.
    """

    def __init__(self, file: HeldFile, place: str = "", *, check: bool = False) -> None:
        self.file, self.place = file, place or str(file.path)
        self.archived_as: str | None = None
        self.nbytes = os.fstat(file.descriptor).st_size
        self._require(self.nbytes >= WORD * len(_Header._fields) and self.nbytes % WORD == 0)
        self._mapped = mmap.mmap(file.descriptor, 0, access=mmap.ACCESS_READ)
        words = np.frombuffer(self._mapped, np.int64)
        self._header = header = _Header(*words[: len(_Header._fields)].tolist())
        self._require(header.offsets[-1] == len(words) and header == header.signed(words))
        self.width, self.newest = header.width, header.newest
        bits, self._directory, self._entries = (words[a:b] for a, b in pairwise(header.offsets))
        addresses = [each.ctypes.data for each in (bits, self._directory, self._entries)]
        self._fields = np.insert(addresses, (1, 2), (header.blocks, header.buckets))
        self.address = self._fields.ctypes.data
        if check or self.nbytes <= _CHECKED_WHOLE:
            deque(entries_of([self], NEVER), maxlen=0)
        self._mapped.madvise(mmap.MADV_RANDOM)  # a look-up must not read ahead

    def __len__(self) -> int:
        return self._header.rows

    def between(self, first: int, stop: int) -> Entries:
        """The checked entries whose keys' prefixes are in a range."""
        buckets = self._header.buckets
        start = self._directory[first * buckets // _PREFIXES]
        end = self._directory[(stop - 1) * buckets // _PREFIXES + 1]
        # Read, and not mapped, so that a merge neither faults page by page nor keeps what it read.
        entries, offset = np.empty(end - start, np.int64), WORD * (self._header.offsets[2] + start)
        self._require(os.preadv(self.file.descriptor, [entries.data], offset) == entries.nbytes)
        start, end = span_of(entries, first, stop)
        self._require(start >= 0)
        return entries[start:end]

    def _require(self, is_sound: bool) -> None:
        if not is_sound:
            raise DamagedRun(f"{self.place} is damaged. Restore it from a backup.")


Layer = Memtable | Run


def entries_of(layers: Sequence[Layer], kept_from: int) -> Iterator[Entries]:
    """The newest entry for each key of some layers, in slices that each cover as many prefixes.

    Args:
        layers: The oldest first.
        kept_from: Entries that were seen before this window are left out.
    """
    sources = [each.between if isinstance(each, Run) else _sorted(each) for each in layers]
    step = _PREFIXES // _slices_for(layers)
    for first in range(0, _PREFIXES, step):
        oldest, *others = (between(first, first + step) for between in sources)
        entries = others.pop() if others else _NO_ENTRIES
        for older in reversed(others):
            entries = merge(entries, older, NEVER)
        yield merge(entries, oldest, kept_from)


def write_run(
    folder: Folder,
    layers: Sequence[Layer],
    kept_from: int,
    is_wanted: Callable[[], bool] = lambda: True,
) -> Run:
    """Merge layers into a new run, as `entries_of` does. It takes little memory however large.

    Raises:
        StorageError: If the disk is full. No file is left.
        CancelledError: Once `is_wanted` says no.
    """
    slices, most_rows = _slices_for(layers), sum(map(len, layers))
    blocks = most_rows // (slices * _KEYS_IN_A_BLOCK) + 1  # for each slice
    buckets = min(most_rows, size_of(layers) // _BUCKET_BYTES) // slices + 1
    header = _Header(_MAGIC, layers[0].width, 0, NEVER, slices * blocks, slices * buckets, 0)
    filter_at, directory_at, entries_at, _ = header.offsets
    with folder.creating(size_of(layers)) as file:
        for n, entries in enumerate(entries_of(layers, kept_from)):
            if not is_wanted():
                raise CancelledError
            bits = np.zeros(blocks * _BLOCK_WORDS, np.int64)
            starts = np.zeros(buckets + 1, np.int64)
            rows, newest = _index(entries, n, slices, bits, starts)
            file.write_at(WORD * (filter_at + n * len(bits)), bits)
            file.write_at(WORD * (directory_at + n * buckets), header.words + starts.cumsum())
            file.write_at(WORD * (entries_at + header.words), entries)
            header = header._replace(
                rows=header.rows + rows,
                newest=max(header.newest, newest),
                words=header.words + len(entries),
            )
        with mmap.mmap(file.descriptor, 0, access=mmap.ACCESS_READ) as written:
            header = header.signed(np.frombuffer(written, np.int64))
        file.write_at(0, np.array(header))
        return Run(file)


def size_of(layers: Sequence[Layer]) -> int:
    """The bytes of some layers, which are about the most that a run of them takes."""
    return sum(layer.nbytes for layer in layers)


def _slices_for(layers: Sequence[Layer]) -> int:
    return 1 << (size_of(layers) // _SLICE_BYTES).bit_length()


def _sorted(memtable: Memtable) -> Callable[[int, int], Entries]:
    """`Run.between`, for a memtable."""
    keys = memtable.rows[:, KEY].astype(np.uint64)
    order = keys.argsort()
    prefixes = (keys[order] >> np.uint64(32)).view(np.int64)
    return lambda *bounds: encode(memtable.rows, order[slice(*prefixes.searchsorted(bounds))])


@in_place
def _index(
    entries: Entries,
    slice_number: int,
    slices: int,
    bits: NDArray[np.int64],
    sizes: NDArray[np.int64],
) -> tuple[int, int]:
    """Fill one slice's filter, and its buckets' `sizes` from the second on.

    Returns:
        The number of its entries, and the latest window in which one was seen.
    """
    blocks, buckets = len(bits) // _BLOCK_WORDS, len(sizes) - 1
    count, newest, at = 0, NEVER, 0
    while at < len(entries):
        key, length = entries[at], length_of(entries[at + HEADER])
        block = _BLOCK_WORDS * (_share_of(key, slices * blocks) - slice_number * blocks)
        for n in range(_BLOCK_WORDS):
            bits[block + n] |= _bits_for(key, n)
        sizes[1 + _share_of(key, slices * buckets) - slice_number * buckets] += length
        count, newest, at = count + 1, max(newest, entries[at + HEADER + SEEN]), at + length
    return count, newest


@inline
def _share_of(key: Any, shares: Any) -> Any:
    """Which of so many equal shares of all keys a key is in."""
    return prefix_of(prefix_of(key) * shares)


@inline
def _bits_for(key: Any, word: int) -> Any:
    """The two bits that a key sets in a word of its block."""
    chosen = np.int64(np.uint64(key) * _GOLDEN >> np.uint64(16 + 12 * word))
    return 1 << (chosen & 63) | 1 << (chosen >> 6 & 63)


@inline
def block_for(run: Pointer, key: Any) -> Address:
    """The part of the filter that knows of a key."""
    return run[_FILTER] + WORD * _BLOCK_WORDS * _share_of(key, run[_BLOCKS])


@inline
def may_hold(run: Pointer, key: Any) -> bool:
    block, missing = words_at(block_for(run, key)), 0
    for n in range(_BLOCK_WORDS):
        missing |= _bits_for(key, n) & ~block[n]
    return missing == 0


@inline
def bucket_for(run: Pointer, key: Any) -> Address:
    """The directory's word for a key's bucket."""
    return run[_DIRECTORY] + WORD * _share_of(key, run[_BUCKETS])


@inline
def entries_in(run: Pointer, bucket: Address) -> tuple[Address, Address]:
    """Where a bucket's entries begin and end."""
    return run[_ENTRIES] + WORD * words_at(bucket)[0], run[_ENTRIES] + WORD * words_at(bucket)[1]


@inline
def find_entry(run: Pointer, key: Any) -> Address:
    """A key's entry, or 0."""
    if not may_hold(run, key):
        return 0
    entry, end = entries_in(run, bucket_for(run, key))
    while entry < end:
        if not is_whole(entry, end):
            raise DamagedRun(_DAMAGE)
        if words_at(entry)[KEY] == key:
            return entry
        entry += WORD * length_of(words_at(entry)[HEADER])
    return 0
