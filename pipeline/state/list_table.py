"""A table of short lists, whose memory follows their lengths and not their capacity."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core.jit import inline, kernel
from ...streams.windowing.spec import NEVER
from .hash_table import Handle, load, store
from .keys import Keys, combine, combine_two
from .record_table import Records, RecordTable, as_words


class ListTable:
    """For each key, a list of at most `capacity` entries. A list may never get shorter.

    A list is stored in pages, each a record of a `RecordTable`. It is read and written as one
    record with the fields `key`, `seen`, `length` and `entries` [capacity].

    Args:
        lifetime: As for `RecordTable`.
        entry: The entries' structured type, of whole 64-bit words.
        capacity: A multiple of `page`.
        page: The entries in a page.
    """

    def __init__(self, lifetime: int, entry: np.dtype, capacity: int, page: int) -> None:
        header = [("key", "u8"), ("seen", "i8"), ("length", "i8")]
        self.dtype = np.dtype([*header, ("entries", entry, (capacity,))], align=True)
        self._page, self._page_count = page, capacity // page
        words = np.zeros(page * entry.itemsize // 8, np.int64)
        self._pages = RecordTable(lifetime, length=np.int64(0), words=words)

    def get(self, keys: Keys) -> Records:
        """Copies of the keys' lists. An absent one is empty, and `seen` at NEVER."""
        lists = np.zeros(len(keys), self.dtype)
        lists["key"], lists["seen"] = keys, NEVER
        longer = np.arange(len(keys))
        for n in range(self._page_count):
            if not len(longer):
                break
            pages = self._pages.get(self._page_keys(keys[longer], n))
            _from_pages(as_words(pages), longer, n, as_words(lists))
            longer = longer[pages["length"] > (n + 1) * self._page]
        return lists

    def put(self, lists: Records) -> None:
        """Store lists. No two may have the same key. Empty ones take no memory."""
        for n in range(self._page_count):
            if not len(longer := np.flatnonzero(lists["length"] > n * self._page)):
                break
            pages = np.empty(len(longer), self._pages.dtype)
            pages["key"] = self._page_keys(lists["key"][longer], n)
            _to_pages(as_words(lists), longer, n, as_words(pages))
            self._pages.put(pages)

    def handle(self, room: int) -> Handle:
        """The table for `load_list`, and for at most `room` calls of `store_list`."""
        return self._pages.handle(room * self._page_count)

    @property
    def size(self) -> int:
        return self._pages.size

    @property
    def nbytes(self) -> int:
        return self._pages.nbytes

    def advance(self, window: int) -> None:
        self._pages.advance(window)

    def hold_at(self, window: int) -> None:
        self._pages.hold_at(window)

    def fork(self) -> Self:
        return self._over(self._pages.fork())

    def freeze(self) -> Self:
        return self._over(self._pages.freeze())

    def thaw(self) -> None:
        self._pages.thaw()

    def export(self) -> Iterator[pa.Table]:
        return self._pages.export()

    def restore(self, parts: Iterable[pa.Table]) -> None:
        self._pages.restore(parts)

    def _over(self, pages: RecordTable) -> Self:
        other = copy(self)
        other._pages = pages
        return other

    @staticmethod
    def _page_keys(keys: Keys, page: int) -> Keys:
        return combine(keys, np.full(len(keys), page)) if page else keys


# A page and a list both begin with the words `key`, `seen` and `length`.
_HEADER = 3


@kernel
def _from_pages(pages: NDArray, rows: NDArray[np.int64], page: int, lists: NDArray) -> None:
    width = pages.shape[1] - _HEADER
    for n, row in enumerate(rows):
        lists[row, 1], lists[row, 2] = pages[n, 1], pages[n, 2]
        source, target = pages[n, _HEADER:], lists[row, _HEADER + page * width :]
        for word in range(width):
            target[word] = source[word]


@kernel
def _to_pages(lists: NDArray, rows: NDArray[np.int64], page: int, pages: NDArray) -> None:
    width = pages.shape[1] - _HEADER
    for n, row in enumerate(rows):
        pages[n, 1], pages[n, 2] = lists[row, 1], lists[row, 2]
        source, target = lists[row, _HEADER + page * width :], pages[n, _HEADER:]
        for word in range(width):
            target[word] = source[word]


@inline
def load_list(table: Handle, key: Any, out: NDArray, page: NDArray, entry_words: int) -> None:
    """`ListTable.get` of one list, as words. `page` is scratch space for a page's words."""
    width, number = len(table.blank) - _HEADER, 0
    while number == 0 or number * width < out[2] * entry_words:
        load(table, combine_two(key, number) if number else np.uint64(key), page)
        out[0], out[1], out[2] = np.int64(key), page[1], page[2]
        for word in range(width):
            out[_HEADER + number * width + word] = page[_HEADER + word]
        number += 1


@inline
def store_list(table: Handle, words: NDArray, page: NDArray, entry_words: int) -> None:
    """`ListTable.put` of one list. See `load_list`."""
    width, number = len(table.blank) - _HEADER, 0
    while number * width < words[2] * entry_words:
        page[0] = np.int64(combine_two(words[0], number)) if number else words[0]
        page[1], page[2] = words[1], words[2]
        for word in range(width):
            page[_HEADER + word] = words[_HEADER + number * width + word]
        store(table, page)
        number += 1
