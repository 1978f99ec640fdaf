"""The features that come with the records: an edge's amount, and users' numbers and categories."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...streams.records import columns
from ...streams.records.columns import FeatureNames
from ..state.categories import BUCKETS, buckets
from ..state.window_context import WindowContext
from .spec import Columns, FeatureSpec, Values

AMOUNT = FeatureSpec.single("amount", "the amount", "money")


def node_columns(context: WindowContext, names: FeatureNames) -> Columns:
    """The columns that come from each account's latest node record."""
    return _columns(context.accounts["numbers"], context.accounts["buckets"], names)


def edge_columns(context: WindowContext, names: FeatureNames) -> Columns:
    """The columns from each edge's record: the amount, the numbers, the categories' buckets."""
    edges = context.window.edges
    numbers = columns.to_matrix(edges, len(names.numbers))
    own = _columns(numbers, buckets(edges, len(names.categories)), names)
    return {"amount": context.graph.amount} | own


def node_specs(names: FeatureNames) -> list[FeatureSpec]:
    """Declare the features that `node_columns` computes.

    History keeps only the hash bucket of an account's category, so its text is not known.
    """
    return _specs("{account}", names, has_text=False)


def edge_specs(names: FeatureNames) -> list[FeatureSpec]:
    """Declare the features that `edge_columns` computes. The amount has its own spec, `AMOUNT`."""
    return _specs("the payment", names, has_text=True)


def _columns(numbers: NDArray[Any], hashed: NDArray[np.int8], names: FeatureNames) -> Columns:
    own = {f"own.{name}": numbers[:, n] for n, name in enumerate(names.numbers)}
    for n, name in enumerate(names.categories):
        own |= {column: hashed[:, n] == bucket for bucket, column in enumerate(_one_hot(name))}
    return own


def _specs(owner: str, names: FeatureNames, *, has_text: bool) -> list[FeatureSpec]:
    numbers = [
        FeatureSpec.single(f"own.{name}", f"{owner}'s feature {name}", "number")
        for name in names.numbers
    ]
    categories = [
        FeatureSpec(
            name=f"own.{name}",
            description=f"{owner}'s {name}",
            unit="category",
            columns=_one_hot(name),
            phrase=_bucket,
            category=n if has_text else None,
            compared=False,  # the medians of its buckets say little
        )
        for n, name in enumerate(names.categories)
    ]
    return numbers + categories


def _one_hot(category: str) -> tuple[str, ...]:
    return tuple(f"own.{category}#{bucket}" for bucket in range(BUCKETS))


def _bucket(values: Values) -> str:
    filled = [bucket for bucket, value in enumerate(values.values()) if value]
    return f"one in hash bucket {filled[0]}" if filled else "none"
