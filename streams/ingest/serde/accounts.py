"""Accounts' own features, which are looked up as a payment is read, and become features of it.

So a server, the worker and training all see the same values, rules can name them, and the archive
keeps what was known at the time, however the table changes afterwards.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from ...records import columns
from ...windowing import FOREVER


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


class _Found(NamedTuple):
    """Some accounts' rows: that which holds at a time, and the same or else the account's first."""

    holding: NDArray[np.int64]
    nearest: NDArray[np.int64]


class AccountTable:
    """A table of accounts, by id and by time. A payment finds the rows that held at its own time.

    Of an account whose first row is later than that, it finds only whose account it is.

    Args:
        ids: Each row's account.
        known_at: The time from which each row holds. No two rows of an account have the same.
        numbers: [rows, 1 + numbers + dates]. The first is 1 for our own accounts, and else 0.
            The last `dates` are ticks.
        day: The ticks in a day.
        owners: Each row's owner, if the table names any.
    """

    def __init__(
        self,
        ids: pa.Array,
        known_at: NDArray[np.int64],
        numbers: NDArray[np.float64],
        dates: int,
        day: int,
        categories: Sequence[pa.Array],
        owners: pa.Array | None,
    ) -> None:
        keys = _keys_of(ids.to_pylist())
        order = np.lexsort([known_at, keys])
        self._keys, self._known_at, self._ids = keys[order], known_at[order], ids.take(order)
        self._dates, self._day = slice(numbers.shape[1] - dates, None), day
        # One more row stands for every account that is not listed.
        self._unlisted = len(order)
        unknown = np.append(0, np.full(numbers.shape[1] - 1, np.nan))
        self._numbers = np.vstack([numbers[order], unknown])
        rows: Any = pa.array(np.append(order, 0), mask=np.arange(len(order) + 1) == len(order))
        self._categories = [each.take(rows) for each in categories]
        self._owners: Any = owners and owners.take(rows).dictionary_encode()
        self._owner_codes: Any = owners and self._owners.indices.fill_null(-1).to_numpy()

    def are_ours(self, ids: Sequence[str]) -> NDArray[np.bool_]:
        return self._numbers[self._find(ids).nearest, 0] == 1

    def owners_of(self, ids: Sequence[str]) -> list[str | None]:
        if not self._owners:
            return [None] * len(ids)
        return self._owners.take(self._find(ids).nearest).to_pylist()

    def owned_by(self, owners: Sequence[str]) -> list[Any]:
        """The ids of the accounts that have, or have had, one of some owners."""
        if not self._owners:
            return []
        is_theirs = pc.is_in(self._owners.dictionary_decode()[:-1], pa.array(owners, pa.string()))
        return self._ids.filter(is_theirs).unique().to_pylist()

    def added_to(self, edges: pa.Table) -> pa.Table:
        """Edges with the features of their accounts after their own."""
        ids: Any = edges["src"].to_pylist() + edges["dst"].to_pylist()
        numbers, ends = self._at_ends(ids, columns.array(edges, "time"))
        gained = {
            "numbers": [pa.array(each, from_pandas=True) for each in numbers.T],
            "categories": [each.take(rows) for rows in ends for each in self._categories],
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
        [numbers], ends = self._at_ends([src, dst], np.array([time]))
        categories = [each[row].as_py() for [row] in ends.tolist() for each in self._categories]
        return [None if each != each else each for each in numbers.tolist()], categories

    def _at_ends(
        self, ids: Sequence[str], time: NDArray[np.int64]
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Some edges' numbers, and the rows [2, edges] that hold. `ids` are payers, then payees."""
        holding, nearest = (each.reshape(2, -1) for each in self._find(ids, np.tile(time, 2)))
        numbers = self._numbers[holding]
        numbers[..., 0] = self._numbers[nearest, 0]
        numbers[..., self._dates] = (time[:, None] - numbers[..., self._dates]) / self._day
        parts = list(numbers)
        if self._owners:
            src, dst = self._owner_codes[nearest]
            parts.append(((src == dst) & (src >= 0))[:, None])
        return np.hstack(parts).astype(np.float32), holding

    def _find(self, ids: Sequence[str], time: NDArray[np.int64] | int = FOREVER) -> _Found:
        keys = _keys_of(ids)
        first, end = self._keys.searchsorted(keys), self._keys.searchsorted(keys, "right")
        low, high = first, end
        while (is_open := low < high).any():  # a binary search among each account's own rows
            middle = (low + high) // 2
            holds = is_open & (self._known_at.take(middle, mode="clip") <= time)
            low, high = np.where(holds, middle + 1, low), np.where(holds, high, middle)
        return _Found(
            np.where(low > first, low - 1, self._unlisted),
            np.where(end > first, np.maximum(low - 1, first), self._unlisted),
        )


def _keys_of(ids: Sequence[Any]) -> NDArray[np.uint64]:
    return np.fromiter((xxh3_64_intdigest(each.encode()) for each in ids), np.uint64, len(ids))
