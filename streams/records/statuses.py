"""A payment's status, and the order in which records of one payment outrank each other.

Of all records with one id, that with the highest code holds, so they may come in any order. A
record that states no status reads as completed, but outranks only a pending one: a producer's plain
copy of a payment must not undo its block.
"""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Status = Literal["pending", "declined", "completed", "refund", "reversed"]

PENDING, UNSTATED, DECLINED, COMPLETED, REFUND, REVERSED = range(-1, 5)
# History stores these codes.
STATUS_CODES: dict[Status | None, int] = {
    "pending": PENDING,
    None: UNSTATED,
    "declined": DECLINED,
    "completed": COMPLETED,
    "refund": REFUND,
    "reversed": REVERSED,
}
_IN_ORDER = pa.array(list(STATUS_CODES), pa.string())


def status_codes(rows: pa.Table) -> NDArray[np.int8]:
    """The code of each row's `status`."""
    statuses: Any = rows["status"]
    if statuses.null_count == len(statuses):
        return np.zeros(len(statuses), np.int8)
    return pc.index_in(statuses, _IN_ORDER).to_numpy().astype(np.int8) + np.int8(PENDING)


def moves_money(status: Any, amount: Any) -> Any:
    """Whether payments, given by their codes and amounts, count as money from payer to payee.

    A pending one does, or a burst of authorisations would pass any limit. It is written so that
    Numba can compile it for one payment.
    """
    return (status == UNSTATED) | (((status == PENDING) | (status == COMPLETED)) & ~(amount < 0))


def is_undone(status: Any, amount: Any) -> Any:
    """Whether payments would have moved money, but for being declined or reversed."""
    return ((status == DECLINED) | (status == REVERSED)) & ~(amount < 0)


def conflict_detail(id: str) -> str:
    """Why a record is an `id_conflict`."""
    return (
        f"an earlier edge with other content has the id {id!r}. An update needs the same accounts, "
        "and another status"
    )
