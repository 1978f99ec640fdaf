"""A payment's place in a flow chain: how much of which receipt it passes on, and how soon."""

from collections.abc import Iterator

import numpy as np

from ...state.categories import BUCKETS, one_hot
from ...state.memory.chains import LEAST_RATIO, MOST_RATIO
from ...state.memory.records import CHAIN_DAYS
from ..formatting import money, share
from ..spec import Columns, FeatureSpec, Values
from .phrases import Times, ordinal

_MEASURES = ("hop", "gap", "parent_gap", "root_amount", "root_age", "returns")
_RATIOS = ("ratio", "parent_ratio")
_ROOT_CATEGORIES = [f"chain.root_category#{bucket}" for bucket in range(BUCKETS)]


def columns(measures: Columns, *, has_categories: bool) -> Columns:
    """The columns of the chain's fields in some `PAYMENT_MEASURES`."""
    found = {f"chain.{key}": measures[key] for key in (*_MEASURES, *_RATIOS)}
    for key in _RATIOS:
        # A network sees little difference between 0.97 and 1, which is what matters here.
        found[f"chain.{key}.percent_kept"] = 100 * (1 - np.minimum(measures[key], 2))
    if has_categories:
        root = np.where(measures["hop"] > 1, measures["root_category"], -1)
        found.update(zip(_ROOT_CATEGORIES, one_hot(root), strict=True))
    return found


def specs(times: Times, *, has_categories: bool) -> Iterator[FeatureSpec]:
    """Declare `columns`, as one feature: no part of a chain means anything alone."""

    def phrase(values: Values) -> str:
        size, ratio = abs(values["amount"]), values["chain.ratio"]
        if not ratio > 0:
            return f"the payer received nothing in {times.span(CHAIN_DAYS)}"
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

    names = [f"chain.{key}" for key in (*_MEASURES, *_RATIOS)]
    names += [f"chain.{key}.percent_kept" for key in _RATIOS]
    names += _ROOT_CATEGORIES if has_categories else []
    yield FeatureSpec(
        name="chain",
        description="flow chain",
        unit="share",
        columns=tuple(names),
        phrase=phrase,
        also_reads=("amount",),
        compared=False,
    )
