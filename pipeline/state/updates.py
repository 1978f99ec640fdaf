"""The later records of payments, by which their statuses and amounts change."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.core import inline
from ...streams.records import PAYMENT_DETAILS, columns, is_undone, moves_money, status_codes
from ...streams.windowing import WINDOWED
from .keys import Keys, last_of_each
from .numbering import find, number
from .record_table import Records

# key, src, dst, time, window: The payment's.
# edge: Its position in the window being closed, or −1 if `window` is an earlier one.
# known_at: The update counts for the payments that are dated after this, and that follow its own.
# before, after: The money that the payment moved, without its sign.
UPDATE = np.dtype(
    [
        *[(name, "u8") for name in ("key", "src", "dst")],
        *[(name, "i8") for name in ("time", "window", "edge", "known_at")],
        *[(name, "f4") for name in ("before", "after")],
    ]
)


_NO_ROWS = WINDOWED["edges"].empty_table()
moves_money_of, is_undone_of = inline(moves_money), inline(is_undone)  # for kernels


@dataclass(frozen=True, slots=True)
class Updates:
    """The updates that have changed their payments. They are in the order in which they count.

    Attributes:
        records: `UPDATE` records.
        links: [updates, links]. The keys of the payments' links.
        rows: The records as they came.
    """

    records: Records = field(default_factory=lambda: np.empty(0, UPDATE))
    links: Keys = field(default_factory=lambda: np.empty((0, 0), np.uint64))
    rows: pa.Table = field(default_factory=lambda: _NO_ROWS, compare=False)

    @classmethod
    def of(cls, rows: pa.Table, payments: Records, before: Any, new: Keys) -> Self:
        """Describe some updates, in the order in which they have been applied.

        Args:
            payments: The edge index's record after each.
            before: The money that its payment had moved until then.
            new: The keys of the window's own payments.
        """
        records = np.zeros(len(rows), UPDATE)
        for name in ("key", "src", "dst", "time"):
            records[name] = payments[name]
        records["window"], records["edge"] = payments["seen"], find(new, records["key"])
        records["before"], records["after"] = before, moved(payments["status"], payments["amount"])
        records["known_at"] = _never_back(columns.array(rows, "time"), records["key"]) - 1
        order = np.argsort(records["known_at"], kind="stable")
        return cls(records.take(order), payments["links"][order], rows.take(order))

    def __len__(self) -> int:
        return len(self.records)

    def filter(self, mask: NDArray[np.bool_]) -> "Updates":
        return Updates(self.records.compress(mask), self.links[mask], self.rows.filter(mask))

    def among(self, edges: NDArray[np.int64]) -> "Updates":
        """The updates as they would be if the window had only the `edges` at these positions."""
        if not len(self):
            return self
        records = self.records.copy()
        records["edge"] = find(edges, self.records["edge"])
        kept = (records["edge"] >= 0) | (self.records["edge"] < 0)
        return replace(self, records=records).filter(kept)

    def of_own_edges(self) -> "Updates":
        """The last update of each of the window's own payments."""
        is_last = np.zeros(len(self), bool)
        is_last[last_of_each(self.records["key"].copy())] = True
        return self.filter(is_last & (self.records["edge"] >= 0))

    def applied_to(self, edges: pa.Table) -> pa.Table:
        """The window's edges, with the statuses and the amounts that they have at its close."""
        if not len(self):
            return edges
        own, update = self.of_own_edges(), np.full(len(edges), -1)
        update[own.records["edge"]] = np.arange(len(own))
        positions: Any = pa.array(update, mask=update < 0)
        later = own.rows.take(positions)
        for name in ("amount", *PAYMENT_DETAILS):
            holds = pa.array(update >= 0) if name == "status" else later["amount"].is_valid()
            values = pc.if_else(holds, later[name], edges[name])
            edges = edges.set_column(edges.column_names.index(name), name, values)
        return edges


def moved(status: NDArray[np.int8], amount: NDArray[Any]) -> NDArray[Any]:
    """The money that payments have moved, without its sign, given their statuses' codes."""
    return np.fmax(np.abs(amount), 0) * moves_money(status, amount)


def moved_by(rows: pa.Table) -> NDArray[np.float64]:
    """`moved`, for a table with `status` and `amount`."""
    return moved(status_codes(rows), columns.array(rows, "amount"))


def _never_back(times: NDArray[np.int64], keys: Keys) -> NDArray[np.int64]:
    """Each time, or the latest of the earlier ones with its key."""
    distinct, ranks = np.unique(times, return_inverse=True)
    _, group = number(keys.copy())
    order, latest = np.argsort(group, kind="stable"), np.empty_like(ranks)
    latest[order] = np.maximum.accumulate((group * len(distinct) + ranks)[order]) % len(distinct)
    return distinct[latest]
