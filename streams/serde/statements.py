"""Turns a row of a statement into a payment, whose amount is positive and whose `src` pays.

A statement lists an account's debits and credits. Its `src` is that account and its `dst` the other
party, so the two change places in a credit.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def direct_columns(found: dict[str, Any]) -> None:
    """Apply any "credit" or "direction" among edges' parsed columns, and leave "direction"."""
    if "credit" in found:
        debits, credits = (
            found.pop(name).to_numpy(zero_copy_only=False) for name in ("amount", "credit")
        )
        net = np.nan_to_num(credits) - np.nan_to_num(debits)
        found["amount"] = pa.array(np.abs(net), mask=np.isnan(debits) & np.isnan(credits))
        found["direction"] = pa.array(net > 0)
    if "direction" in found:
        is_credit, src, dst = found["direction"].fill_null(False), found["src"], found["dst"]
        found["src"], found["dst"] = (
            pc.if_else(is_credit, dst, src),
            pc.if_else(is_credit, src, dst),
        )


def direct_record(found: dict[str, Any]) -> None:
    """`direct_columns` for one edge."""
    if found.get("credit") is not None:
        net = found["credit"] - (found["amount"] or 0)
        found["amount"], found["direction"] = abs(net), net > 0
    if found.get("direction"):
        found["src"], found["dst"] = found["dst"], found["src"]
