"""The features that come with the records: an edge's amount, and users' numbers and categories."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...streams.records import FeatureNames, columns
from ..state import BUCKETS, WindowContext, buckets, one_hot
from .spec import Block, Columns, FeatureSpec, Values, by_name

AMOUNT = FeatureSpec.single("amount", "the amount", "money")
_PARTIES = {"src": "the payer", "dst": "the payee"}


class OwnFields(NamedTuple):
    """What some edges' records say, as far as features read it.

    Attributes:
        numbers: [edges, numbers].
        buckets: [edges, categories]. Each category's hash bucket.
        to_self: Whether the payer is the payee.
    """

    time: NDArray[np.int64]
    amount: NDArray[np.float64]
    numbers: NDArray[np.float32]
    buckets: NDArray[np.int8]
    to_self: NDArray[np.bool_]

    @classmethod
    def of(cls, context: WindowContext, names: FeatureNames) -> "OwnFields":
        edges, graph = context.window.edges, context.graph
        return cls(
            time=graph.time,
            amount=graph.amount,
            numbers=columns.to_matrix(edges, len(names.numbers)),
            buckets=buckets(edges, len(names.categories)),
            to_self=graph.src == graph.dst,
        )

    def blocks(self, names: FeatureNames) -> list[Block]:
        return [Block(["amount"], self.amount[None]), *_blocks(self.numbers, self.buckets, names)]


def node_columns(context: WindowContext, names: FeatureNames) -> Columns:
    """The columns that come from each account's latest node record."""
    return by_name(*_blocks(context.accounts["numbers"], context.accounts["buckets"], names))


def edge_columns(context: WindowContext, names: FeatureNames) -> Columns:
    """The columns from each edge's record: the amount, the numbers, the categories' buckets."""
    return by_name(*OwnFields.of(context, names).blocks(names))


def node_specs(names: FeatureNames) -> list[FeatureSpec]:
    """Declare the features that `node_columns` computes.

    History keeps only the hash bucket of an account's category, so its text is not known.
    """
    return _specs("{account}", names, has_text=False)


def edge_specs(names: FeatureNames) -> list[FeatureSpec]:
    """Declare the features that `edge_columns` computes. The amount has its own spec, `AMOUNT`."""
    return _specs("the payment", names, has_text=True)


def _blocks(numbers: NDArray[Any], hashed: NDArray[np.int8], names: FeatureNames) -> list[Block]:
    categories = enumerate(names.categories)
    return [
        Block([f"own.{name}" for name in names.numbers], numbers.T),
        *(Block(_one_hot(name), one_hot(hashed[:, n])) for n, name in categories),
    ]


def _specs(owner: str, names: FeatureNames, *, has_text: bool) -> list[FeatureSpec]:
    gained = {*names.numbers, *names.categories} - {*names.own.numbers, *names.own.categories}

    def described(name: str, noun: str = "") -> str:
        end, _, column = name.partition(".")
        if name not in gained:
            return f"{owner}'s {noun}{name}"
        if not column or column == "ours":
            return (
                f"whether {_PARTIES[end]} is one of ours"
                if column
                else "whether both accounts have one owner"
            )
        return f"{_PARTIES[end]}'s {column.replace('_', ' ')}"

    numbers = [
        FeatureSpec.single(f"own.{name}", described(name, "feature "), "number")
        for name in names.numbers
    ]
    categories = [
        FeatureSpec(
            name=f"own.{name}",
            description=described(name),
            unit="category",
            columns=_one_hot(name),
            phrase=_bucket,
            category=n if has_text else None,
            compared=False,  # the medians of its buckets say little
        )
        for n, name in enumerate(names.categories)
    ]
    return numbers + categories


@cache
def _one_hot(category: str) -> tuple[str, ...]:
    return tuple(f"own.{category}#{bucket}" for bucket in range(BUCKETS))


def _bucket(values: Values) -> str:
    filled = [
        bucket for bucket, value in zip(range(BUCKETS), values.values(), strict=False) if value
    ]
    return f"one in hash bucket {filled[0]}" if filled else "none"
