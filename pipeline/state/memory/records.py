"""What the graph memory stores, and its limits. These are part of feature set 2, so never change.

Times are ticks. A *day* is 24 hours or, on a stream of steps, one step.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....models.core import UNLABELLED
from ....streams.windowing import NEVER

OUT, IN = 0, 1  # an account's two sides: the payments that it made, and those that it received
SIDES = ("out", "in")

# An account's or a link's activity. A payment weighs exp(−age / horizon), so at a steady rate a
# counter equals the true count over its horizon. A label weighs as much as its payment.
HORIZON_DAYS = (1, 7, 30, 365)
COUNTERS = ("count", "amount", "new", "illicit", "licit", "log_amount", "log_amount_squared")
COUNT, AMOUNT, NEW, ILLICIT, LICIT, LOG_AMOUNT, LOG_AMOUNT_SQUARED = range(len(COUNTERS))
ACTIVITY_FIELDS = {
    "first": np.int64(NEVER),  # the time of its first payment
    "last": np.full(2, NEVER),  # that of its last on each side; `sums` are as of the later one
    "sums": np.zeros((2, len(COUNTERS), len(HORIZON_DAYS)), np.float32),
}

# The payments from one account to another, or by one account with one link. A pair is *new* if it
# has no record, which outlives its last payment by `history.evict_after`.
PAIR_FIELDS = {
    "last": np.int64(NEVER),
    "count": np.int32(0),
    "illicit": np.int32(0),
    "licit": np.int32(0),
    "amount": np.float32(0),
}

# Each side of an account lists its last new counterparties, the newest first. A regular payment
# displaces nothing, so the lists reach back far, and hold what laundering consists of.
COUNTERPARTIES = 8
RECENT_DAYS = 30
COUNTERPARTY = np.dtype(
    [
        ("account", "u8"),
        ("time", "i8"),  # of the pair's first payment
        ("amount", "f4"),  # the sum of its payments
        ("count", "f4"),
        ("weight", "f4"),  # 1 / √(d_u·d_v), for the two accounts' degrees at `time`
        ("sign", "f4"),  # −1 if any payment is known illicit, else 1 if any is known licit, else 0
    ],
    align=True,
)

# Each account lists its last receipts, the newest first, each with its place in a flow chain.
RECEIPTS = 16
CHAIN_DAYS = 14
RECEIPT = np.dtype(
    [
        ("payer", "u8"),
        ("root_payer", "u8"),  # that of the chain's first payment
        ("time", "i8"),
        ("amount", "f4"),
        ("ratio", "f4"),  # to the amount of its parent: the payer's receipt that it best matches
        ("gap", "f4"),  # the seconds or steps since that parent
        ("root_amount", "f4"),  # that of the chain's first payment
        ("root_age", "f4"),
        ("root_category", "i1"),  # the bucket of its first category
        ("hop", "u1"),  # 1 for a chain's first payment
    ],
    align=True,
)

# Each link lists the last accounts that paid with it, the most recent first.
LINK_USERS = 32
LINK_USER = np.dtype([("account", "u8"), ("time", "i8")], align=True)


def _list_of(entry: np.dtype, capacity: int) -> dict[str, Any]:
    return {"length": np.int64(0), "entries": np.zeros(capacity, entry)}


# Each table's fields, with their values in a new record.
FIELDS: dict[str, dict[str, Any]] = {
    "activity": ACTIVITY_FIELDS,
    "pairs": PAIR_FIELDS,
    "counterparties": _list_of(COUNTERPARTY, COUNTERPARTIES),
    "receipts": _list_of(RECEIPT, RECEIPTS),
    "link_users": _list_of(LINK_USER, LINK_USERS),
    "account_labels": {"label": np.int8(UNLABELLED)},
}

# Larger amounts count as this, so that no sum of them overflows a float32.
LARGEST_AMOUNT = 1e24


def partly_known(keys: NDArray[Any]) -> NDArray[np.uint64]:
    """The `root_payer` of a migrated receipt, which knows only the low 16 bits of that key."""
    return np.uint64(0x9E3779B97F4A0000) | keys.astype(np.uint16)
