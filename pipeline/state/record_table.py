"""A table of fixed-size records that is read and written a whole array at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...streams.windowing import NEVER
from .keys import Keys
from .numbering import as_keys
from .storage import LayeredTable, Rows, load_all, store_all

Records = NDArray[Any]  # a structured array


class RecordTable(LayeredTable):
    """Records that are found by their `key`, and expire by the window in which they were `seen`.

    Runs store a record's bytes as they are. So to change a table's fields takes a migration.

    Args:
        lifetime: The windows for which a record is kept.
        blank: Each further field's value in a new record, which also gives its type and shape.
    """

    def __init__(self, lifetime: int, **blank: NDArray[Any] | np.generic) -> None:
        self.dtype = record_type(**blank)
        record = np.zeros(1, self.dtype)
        for name, value in {"seen": NEVER, **blank}.items():
            record[name] = value
        super().__init__(lifetime, as_words(record)[0])

    def get(self, keys: Keys) -> Records:
        """Copies of the keys' records. An absent one is blank, and `seen` at NEVER."""
        records = np.empty(len(keys), self.dtype)
        load_all(self.handle(), as_keys(np.asarray(keys, np.uint64)), records.ctypes.data)
        return records

    def put(self, records: Records) -> None:
        """Store records. Of two with the same key, the later holds."""
        self.put_rows(as_words(records))

    def put_rows(self, rows: Rows) -> None:
        store_all(self.handle(len(rows)), rows)

    def records(self) -> Iterator[Records]:
        """The live records, in parts, in the order of their keys."""
        return (each.reshape(-1).view(self.dtype) for each in self.rows())


def record_type(**blank: NDArray[Any] | np.generic) -> np.dtype:
    """The type of the records of a `RecordTable` with these fields."""
    fields = [(name, each.dtype, each.shape) for name, each in blank.items()]
    return np.dtype([("key", "u8"), ("seen", "i8"), *fields], align=True)


def copy_of(records: Records) -> Records:
    """`records.copy()`, but by whole words, which is far faster than field by field."""
    return as_words(records).flatten().view(records.dtype)


def as_words(records: Records) -> Rows:
    """A view of records as rows of 64-bit words."""
    return records.view(np.int64).reshape(len(records), records.itemsize // 8)
