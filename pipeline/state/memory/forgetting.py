"""Takes one transaction back out of a copy of the memory, so that `explain` can weigh it."""

import numpy as np

from ..component import Transaction
from ..keys import combine, hash_id
from ..label_changes import LabelEvents
from ..record_table import Records
from .records import HORIZON_DAYS, IN, LARGEST_AMOUNT, OUT
from .timeline import Neighbourhood


def forget(
    transaction: Transaction, memory: Neighbourhood, events: LabelEvents, day: int
) -> LabelEvents:
    """Remove a transaction from its pair, and from its accounts' counters and lists.

    The times of the accounts' first and last payments stay, as do the chains that it began.

    Returns:
        The window's label `events` but for those on the transaction. `memory` is from before them.
    """
    src, dst, labels = hash_id(transaction.src), hash_id(transaction.dst), events.on_edges
    amount, attempt = (
        np.float32(min(abs(each or 0), LARGEST_AMOUNT))
        for each in (transaction.moved, transaction.amount)
    )
    to_come = (labels["src"] == src) & (labels["dst"] == dst) & (labels["time"] == transaction.time)
    illicit = int(transaction.label == 1) > labels["illicit"][to_come].sum()
    licit = int(transaction.label == 0) > labels["licit"][to_come].sum()

    keys, pairs = memory.keys, memory.pairs
    pair = pairs["key"] == combine(np.array([src]), np.array([dst]))
    for name, value in {"count": 1, "amount": amount, "illicit": illicit, "licit": licit}.items():
        pairs[name][pair] = np.maximum(pairs[name][pair] - value, 0)

    was_only_payment = False
    for side, account, other in ((OUT, src, dst), (IN, dst, src)):
        for row in 2 * np.flatnonzero(keys[: len(memory.counterparties) // 2] == account) + side:
            entries = _entries(memory.counterparties, row)
            own = (keys[entries["account"]] == other) & (entries["time"] <= transaction.time)
            entries["count"][own] -= 1
            entries["amount"][own] -= amount
            if illicit:
                entries["sign"][own] = -1 if pairs["illicit"][pair].any() else 0
            was_only_payment |= bool((entries["count"] == 0).any())
            _remove(memory.counterparties, row, entries["count"] == 0)

    log = np.log1p(attempt)
    added = np.array([1, amount, was_only_payment, illicit, licit, log, log * log])[:, None]
    for side, account in ((OUT, src), (IN, dst)):
        for row in np.flatnonzero(memory.activity["key"] == account):
            age = (memory.activity["last"][row].max() - transaction.time) / day
            sums = memory.activity["sums"][row, side]
            left = sums - added * np.exp(-max(age, 0) / np.array(HORIZON_DAYS))
            sums[:] = np.where(left > 1e-5 * sums, left, 0)

    for row in np.flatnonzero(memory.receipts["key"] == dst):
        entries = _entries(memory.receipts, row)
        same = (entries["time"] == transaction.time) & (entries["amount"] == amount)
        same &= entries["payer"] == src
        _remove(memory.receipts, row, same & (np.cumsum(same) == 1))
    return events.filter(~to_come)


def _entries(lists: Records, row: np.intp) -> Records:
    return lists["entries"][row, : lists["length"][row]]


def _remove(lists: Records, row: np.intp, unwanted: np.ndarray) -> None:
    kept = _entries(lists, row)[~unwanted]
    lists["entries"][row] = 0
    lists["entries"][row, : len(kept)], lists["length"][row] = kept, len(kept)
