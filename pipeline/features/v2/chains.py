"""A payment's place in a flow chain: how much of which receipt it passes on, and how soon."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....models.core import inline, kernel
from ...state import BUCKETS, Records
from ...state.memory import CHAIN_DAYS, LEAST_RATIO, MOST_RATIO
from ..formatting import money, share
from ..spec import Block, FeatureSpec, Values
from .activity import Times, ordinal

_MEASURES = ("hop", "gap", "parent_gap", "root_amount", "root_age", "returns")
_RATIOS = ("ratio", "parent_ratio")
_COLUMNS = (
    *(f"chain.{key}" for key in (*_MEASURES, *_RATIOS)),
    *(f"chain.{key}.percent_kept" for key in _RATIOS),
)
_WITH_CATEGORIES = (*_COLUMNS, *(f"chain.root_category#{bucket}" for bucket in range(BUCKETS)))


def block(measures: Records, *, has_categories: bool) -> Block:
    """The columns of the chain's fields in some `PAYMENT_MEASURES`."""
    names = _WITH_CATEGORIES if has_categories else _COLUMNS
    return Block(names, _values(measures, len(names)))


@kernel
def _values(measures: Records, width: int) -> NDArray[np.float32]:
    out = np.zeros((width, len(measures)), np.float32)
    for n, found in enumerate(measures):
        row = (
            found["hop"],
            found["gap"],
            found["parent_gap"],
            found["root_amount"],
            found["root_age"],
            found["returns"],
            found["ratio"],
            found["parent_ratio"],
            _percent_kept(found["ratio"]),
            _percent_kept(found["parent_ratio"]),
        )
        for k in range(len(row)):
            out[k, n] = row[k]
        if width > len(row) and found["hop"] > 1 and found["root_category"] >= 0:
            out[len(row) + int(found["root_category"]), n] = 1
    return out


@inline
def _percent_kept(ratio: Any) -> Any:
    """A network sees little difference between 0.97 and 1, which is what matters here."""
    return np.float32(100) * (np.float32(1) - np.minimum(ratio, np.float32(2)))


def specs(times: Times, *, has_categories: bool) -> Iterator[FeatureSpec]:
    """Declare `block`, as one feature: no part of a chain means anything alone."""

    def phrase(values: Values) -> str:
        size, ratio = abs(values["amount"]), values["chain.ratio"]
        if not ratio > 0:
            # The payment is then its own root, so a model may read its amount from these columns.
            start = f"starts with this payment of {money(size)}; " if size > 0 else ""
            return f"{start}the payer received nothing in {times.span(CHAIN_DAYS)}"
        receipt = f"{money(size / ratio)} received {earlier(values['chain.gap'])}"
        if not LEAST_RATIO <= ratio <= MOST_RATIO:
            return f"none; the payer's nearest receipt is {receipt}"
        text = f"passed on {share(ratio)} of {receipt}; the {ordinal(values['chain.hop'])} hop"
        if values["chain.hop"] > 2:
            root = money(values["chain.root_amount"])
            text += f" of {root} first sent {earlier(values['chain.root_age'])}"
        return f"{text}, back to an earlier payer" if values["chain.returns"] else text

    def earlier(gap: float) -> str:
        return f"{times.elapsed(gap)} earlier" if gap else "at the same time"

    yield FeatureSpec(
        name="chain",
        description="flow chain",
        unit="share",
        columns=_WITH_CATEGORIES if has_categories else _COLUMNS,
        phrase=phrase,
        also_reads=("amount",),
        compared=False,
    )
