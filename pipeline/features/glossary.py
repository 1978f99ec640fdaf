"""Finds each declared feature in the rows that a model scores, to put their values into words.

A *row* is what `GraphSnapshot.rows` returns for one score: a node's columns, or an edge's payer's
columns, then its payee's, then its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.core.snapshot import Rows
from ..state.window_context import WindowContext
from .feature_set import FeatureSet
from .spec import FeatureSpec

_ACCOUNTS = {"src": "the payer", "dst": "the payee", "node": "the account"}
_LONGEST_CATEGORY = 100  # characters


@dataclass(frozen=True, eq=False)
class RowFeature:
    """A declared feature of one part of a row, such as the payer's `out_amount`.

    Attributes:
        role: The part: "src", "dst" or "edge" in an edge's row, and "node" in a node's.
        spec: The declaration.
        columns: The position in the row of each of the feature's own columns.
        inputs: The positions of those columns, and of the others that the feature's phrase reads.
    """

    role: str
    spec: FeatureSpec
    columns: dict[str, int]
    inputs: dict[str, int]

    @cached_property
    def code(self) -> str:
        """The reason code."""
        return f"{self.role}.{self.spec.name}"

    @cached_property
    def description(self) -> str:
        text = self.spec.description
        if self.role in _ACCOUNTS:
            text = text.replace("{account}", _ACCOUNTS[self.role], 1)
        return text[0].upper() + text[1:]

    def format(self, row: Sequence[float], categories: Sequence[str | None] = ()) -> str:
        """The feature's value in words. `categories` are the texts of an edge's own."""
        position = self.spec.category
        if position is not None and categories and (text := categories[position]) is not None:
            return repr(text[:_LONGEST_CATEGORY])
        return self.spec.format({name: row[n] for name, n in self.inputs.items()})

    def sentence(self, value: str, typical: str) -> str:
        """A reason's text, from the formatted value and the formatted typical value."""
        statement = self.spec.statement(value) or f"{self.description}: {value}"
        return statement + (f" (typical: {typical})" if typical else "")


class Glossary:
    """The `features` of a feature set's rows."""

    def __init__(self, feature_set: FeatureSet) -> None:
        nodes, edges = (feature_set.column_names[kind] for kind in ("nodes", "edges"))
        blocks = [("node", nodes, feature_set.node_specs())]
        if feature_set.task == "edge":
            blocks = [(role, nodes, feature_set.node_specs()) for role in ("src", "dst")]
            blocks.append(("edge", edges, feature_set.edge_specs()))
        self.features: list[RowFeature] = []
        first = 0
        for role, names, specs in blocks:
            positions = {name: first + n for n, name in enumerate(names)}
            for spec in specs:
                own = {
                    name: positions[name]
                    for name in sorted(spec.columns, key=positions.__getitem__)
                }
                others = {name: positions[name] for name in spec.also_reads}
                self.features.append(RowFeature(role, spec, own, own | others))
            first += len(names)
        self._of_payee = np.array([each.role == "dst" for each in self.features])
        self._order = np.array([n for each in self.features for n in each.columns.values()])
        self._starts = np.cumsum([0, *(len(each.columns) for each in self.features[:-1])])

    def sum_by_feature(self, by_column: NDArray[Any]) -> NDArray[Any]:
        """Sum [rows, columns] to [rows, features]."""
        return np.add.reduceat(by_column[:, self._order], self._starts, axis=1)

    def unusual(self, rows: Rows, typical: Rows, to_self: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which features [rows, features] of some `rows` differ from the typical row.

        An account that pays itself, which `to_self` marks, is described once, as the payer.
        """
        close = np.abs(rows - typical) <= 1e-4 + 1e-5 * np.abs(typical)
        unusual = self.sum_by_feature(~(close | np.isnan(rows) & np.isnan(typical))) > 0
        unusual &= ~(to_self[:, None] & self._of_payee)
        return unusual

    def format_typical(self, typical: Rows) -> list[str]:
        """Each feature's typical value, or "" for one that is not compared with it."""
        row = typical.tolist()
        return [each.format(row) if each.spec.compared else "" for each in self.features]


def category_texts(context: WindowContext, subjects: NDArray[np.int64]) -> list[Any]:
    """Each subject's own categories, for `RowFeature.format`. Only edges have their texts."""
    if context.task == "node":
        return [()] * len(subjects)
    return context.window.edges["categories"].take(subjects).to_pylist()


def pays_itself(context: WindowContext, subjects: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which subjects are edges from an account to itself, for `Glossary.unusual`."""
    if context.task == "node":
        return np.zeros(len(subjects), bool)
    return context.graph.src[subjects] == context.graph.dst[subjects]
