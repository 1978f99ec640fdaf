"""Accounts' own features, which are looked up as a payment is read, and become features of it.

So a server, the worker and training all see the same values, rules can name them, and the archive
keeps what was known at the time, however the table changes afterwards.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from ...records import columns


def account_feature_names(
    numbers: Sequence[str], dates: Sequence[str], categories: Sequence[str], *, has_owners: bool
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The numbers and the categories that a payment gains from some columns, in their order."""
    each_end = ["ours", *numbers, *(f"days_since_{name}" for name in dates)]
    of_ends = (
        tuple(f"{end}.{name}" for end in ("src", "dst") for name in names)
        for names in (each_end, categories)
    )
    return (*next(of_ends), *["same_owner"] * has_owners), next(of_ends)


class AccountTable:
    """A table of accounts, by id.

    Args:
        ids: Each is there once.
        numbers: [accounts, 1 + numbers + dates]. The first is 1 for our own accounts, and else 0.
            The last `dates` are ticks.
        day: The ticks in a day.
        owners: Each account's owner, if the table names any.
    """

    def __init__(
        self,
        ids: pa.Array,
        numbers: NDArray[np.float64],
        dates: int,
        day: int,
        categories: Sequence[pa.Array],
        owners: pa.Array | None,
    ) -> None:
        keys = _keys_of(ids.to_pylist())
        order = np.argsort(keys)
        self._keys, self._ids, self._day = keys[order], ids.take(order), day
        self._dates = slice(numbers.shape[1] - dates, None)
        # One more row stands for every account that is not listed.
        unlisted = np.append(0, np.full(numbers.shape[1] - 1, np.nan))
        self._numbers = np.vstack([numbers[order], unlisted])
        rows: Any = pa.array(np.append(order, 0), mask=np.arange(len(order) + 1) == len(order))
        self._categories = [each.take(rows) for each in categories]
        self._owners: Any = owners and owners.take(rows).dictionary_encode()
        self._owner_codes = owners and self._owners.indices.fill_null(-1).to_numpy()

    def are_ours(self, ids: Sequence[str]) -> NDArray[np.bool_]:
        return self._numbers[self._rows_of(ids), 0] == 1

    def owners_of(self, ids: Sequence[str]) -> list[str | None]:
        return (
            self._owners.take(self._rows_of(ids)).to_pylist() if self._owners else [None] * len(ids)
        )

    def owned_by(self, owners: Sequence[str]) -> list[Any]:
        """The ids of the accounts that have one of some owners."""
        if not self._owners:
            return []
        is_theirs = pc.is_in(self._owners.dictionary_decode()[:-1], pa.array(owners, pa.string()))
        return self._ids.filter(is_theirs).to_pylist()

    def added_to(self, edges: pa.Table) -> pa.Table:
        """Edges with the features of their accounts after their own."""
        ends: Any = (edges[end].to_pylist() for end in ("src", "dst"))
        src, dst = map(self._rows_of, ends)
        numbers = self._numbers_of(src, dst, columns.array(edges, "time")).astype(np.float32)
        gained = {
            "numbers": [pa.array(each, from_pandas=True) for each in numbers.T],
            "categories": [each.take(rows) for rows in (src, dst) for each in self._categories],
        }
        for name, more in gained.items():
            if more and len(edges):
                lists: Any = edges[name].combine_chunks()
                own = [pc.list_element(lists, n) for n in range(len(lists[0]))]
                position = edges.column_names.index(name)
                edges = edges.set_column(position, edges.field(name), columns.by_row(own + more))
        return edges

    def features_of(self, src: str, dst: str, time: int) -> tuple[list[Any], list[Any]]:
        """The numbers and the categories that `added_to` gives one edge."""
        rows = self._rows_of([src, dst])
        [numbers] = (
            self._numbers_of(rows[:1], rows[1:], np.array([time])).astype(np.float32).tolist()
        )
        categories = [each[row].as_py() for row in rows.tolist() for each in self._categories]
        return [None if each != each else each for each in numbers], categories

    def _rows_of(self, ids: Sequence[str]) -> NDArray[np.int64]:
        keys = _keys_of(ids)
        rows = self._keys.searchsorted(keys)
        return np.where(self._keys.take(rows, mode="clip") == keys, rows, len(self._keys))

    def _numbers_of(self, src: Any, dst: Any, time: NDArray[np.int64]) -> NDArray[np.float64]:
        parts = [self._numbers[src], self._numbers[dst]]
        for part in parts:
            part[:, self._dates] = (time[:, None] - part[:, self._dates]) / self._day
        if (codes := self._owner_codes) is not None:
            parts.append(((codes[src] == codes[dst]) & (codes[src] >= 0))[:, None])
        return np.hstack(parts)


def _keys_of(ids: Sequence[Any]) -> NDArray[np.uint64]:
    return np.fromiter((xxh3_64_intdigest(each.encode()) for each in ids), np.uint64, len(ids))
