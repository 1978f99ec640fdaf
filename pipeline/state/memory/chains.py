"""Flow chains: each payment is matched to the receipt whose money it most likely passes on."""

import numpy as np

from ....models.core import in_place
from .activity import Record, push
from .records import CHAIN_DAYS

# A payment continues its parent's chain if it passes on this much of the parent's amount.
LEAST_RATIO, MOST_RATIO = 0.75, 1.05
_FEE = 0.02  # a difference in amount that says next to nothing against a match
_DEEPEST = 255


@in_place
def likeliest_parent(receipts: Record, time: int, amount: float | np.float32, day: int) -> int:
    """The place of the receipt that is nearest to a payment in amount and in time, or −1."""
    best, least_cost = -1, np.inf
    for n in range(receipts["length"]):
        receipt = receipts["entries"][n]
        gap = time - receipt["time"]
        if 0 <= gap <= CHAIN_DAYS * day and receipt["amount"] > 0 and amount > 0:
            mismatch = abs(amount - receipt["amount"]) / max(amount, receipt["amount"]) + _FEE
            mismatch *= 2 if amount > receipt["amount"] else 1
            cost = mismatch * mismatch * (gap + day / 4)
            if cost < least_cost:
                best, least_cost = n, cost
    return best


@in_place
def extend_chain(
    of_payer: Record, of_payee: Record, payment: Record, day: int, second: int, out: Record
) -> None:
    """Write a payment's place in its chain to `out`, and add it to its payee's receipts."""
    time, amount = payment["time"], payment["magnitude"]
    out["hop"], out["root_amount"], out["root_age"], out["returns"] = 1, amount, 0, 0
    out["ratio"] = out["gap"] = out["parent_ratio"] = out["parent_gap"] = np.nan
    out["root_category"], root_payer = payment["category"], payment["src"]

    place = likeliest_parent(of_payer, time, amount, day)
    if place >= 0:
        parent = of_payer["entries"][place]
        out["ratio"], out["gap"] = amount / parent["amount"], (time - parent["time"]) / second
        out["parent_ratio"], out["parent_gap"] = parent["ratio"], parent["gap"]
        if LEAST_RATIO <= out["ratio"] <= MOST_RATIO:
            out["hop"] = min(parent["hop"] + 1, _DEEPEST)
            out["root_amount"], out["root_category"] = (
                parent["root_amount"],
                parent["root_category"],
            )
            out["root_age"], root_payer = parent["root_age"] + out["gap"], parent["root_payer"]
            # Set 2's models were fitted on a comparison of 16 bits.
            to_root = np.uint16(root_payer) == np.uint16(payment["dst"])
            out["returns"] = to_root or parent["payer"] == payment["dst"]

    if payment["is_refund"]:
        return
    receipt = push(of_payee, -1)  # one that has moved no money is no payment's parent
    receipt["payer"], receipt["time"], receipt["amount"] = payment["src"], time, payment["moved"]
    receipt["ratio"], receipt["gap"], receipt["hop"] = out["ratio"], out["gap"], out["hop"]
    receipt["root_amount"], receipt["root_age"] = out["root_amount"], out["root_age"]
    receipt["root_payer"], receipt["root_category"] = root_payer, out["root_category"]


@in_place
def amend_receipt(of_payee: Record, update: Record) -> None:
    """Give an updated payment's receipt the money that it has now moved, if it is still listed."""
    for n in range(of_payee["length"]):
        receipt = of_payee["entries"][n]
        is_own = receipt["payer"] == update["src"] and receipt["time"] == update["time"]
        if is_own and receipt["amount"] == update["magnitude"]:
            receipt["amount"] = update["moved"]
            return
