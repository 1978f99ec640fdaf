"""The interface of a feature set, and the glossary that puts its features' values into words."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.core import GraphSnapshot, Rows, Task, kernel
from ...streams.windowing import Window
from ..config import HistoryConfig
from ..state import StateComponent, WindowContext, WindowGraph
from .spec import Columns, FeatureSpec

_LARGEST = np.finfo(np.float32).max
_ROWS_AT_ONCE = 1 << 14


class FeatureSet(ABC):
    """A named group of features, with the state that they are computed from.

    A model names the set that it was trained on, and is always scored with that set. So a released
    set never changes: a new or altered feature belongs in a new set.

    Attributes:
        id: The name that models store.
        state: The state components whose views the set reads.
        scored_in_parts: Whether a window of over `window.max_edges` may be cut into parts.
        config: The stream's windows, half-lives and own features.
        task: What is scored. A node task has no edge features.
    """

    id: str
    state: tuple[type[StateComponent[Any]], ...]
    scored_in_parts: bool = True

    def __init__(self, config: HistoryConfig, task: Task) -> None:
        self.config = config
        self.task: Task = task

    @property
    def state_names(self) -> list[str]:
        return [kind.name for kind in self.state]

    @abstractmethod
    def node_specs(self) -> list[FeatureSpec]:
        """The declarations of the columns that `node_columns` computes."""

    @abstractmethod
    def edge_specs(self) -> list[FeatureSpec]:
        """The declarations of the columns that `edge_columns` computes."""

    @abstractmethod
    def node_columns(self, context: WindowContext) -> Columns:
        """A value for each node of the graph. The order of the columns is the model's."""

    @abstractmethod
    def edge_columns(self, context: WindowContext) -> Columns:
        """A value for each edge of the graph. The order of the columns is the model's."""

    def compute(self, context: WindowContext) -> GraphSnapshot:
        """The window as a model takes it."""
        return snapshot_of(context, self.node_columns(context), self._edge_inputs(context))

    @cached_property
    def column_names(self) -> dict[str, list[str]]:
        """The columns of a snapshot's "nodes" and "edges", in order.

        They are the set's fingerprint: a model stores them, and is refused if they differ.
        """
        window = Window.empty(0)
        keys, numbers = np.empty(0, np.uint64), np.empty(0, np.int64)
        graph = WindowGraph.of(
            src_keys=keys, dst_keys=keys, time=numbers, amount=np.empty(0), described_keys=keys
        )
        views = {kind.name: kind(self.config).read(window, graph) for kind in self.state}
        empty = WindowContext(window, graph, views, self.task)
        return {"nodes": list(self.node_columns(empty)), "edges": list(self._edge_inputs(empty))}

    @cached_property
    def suspicion_columns(self) -> list[int]:
        """The edge columns that `with_suspicion` fills. Only an arrival model's set has any."""
        names = enumerate(self.column_names["edges"])
        return [n for n, name in names if name.startswith("suspicion.")]

    def with_suspicion(self, snapshot: GraphSnapshot, found: Rows) -> GraphSnapshot:
        """A snapshot of this set, with what a `Suspicion` gave for its edges."""
        edge_attr = snapshot.edge_attr.copy()
        edge_attr[:, self.suspicion_columns] = found
        return replace(snapshot, edge_attr=edge_attr)

    def _edge_inputs(self, context: WindowContext) -> Columns:
        return self.edge_columns(context) if self.task == "edge" else {}


def snapshot_of(context: WindowContext, nodes: Columns, edges: Columns) -> GraphSnapshot:
    """The window's graph, with these columns as its features."""
    graph = context.graph
    return GraphSnapshot(
        x=stack(nodes, len(graph.keys)),
        edge_index=np.stack([graph.src, graph.dst]),
        edge_attr=stack(edges, len(graph.src)),
        gap=context.gap,
    )


def stack(columns: Columns, rows: int) -> NDArray[np.float32]:
    """The columns as one row-major matrix, built a block at a time to bound the memory."""
    by_row = np.empty((rows, len(columns)), np.float32)
    for start in range(0, rows if columns else 0, _ROWS_AT_ONCE):
        block = by_row[start : start + _ROWS_AT_ONCE]
        by_column = np.empty(block.shape[::-1], np.float32)
        parts = list(columns.values())
        if rows > _ROWS_AT_ONCE:
            parts = [values[start : start + _ROWS_AT_ONCE] for values in parts]
        with np.errstate(over="ignore"):
            np.concatenate(parts, out=by_column.reshape(-1), casting="unsafe")
        _transpose(by_column, block)
    return by_row


def stack_blocks(blocks: Sequence[NDArray[Any]]) -> NDArray[np.float32]:
    """As `stack`, for the values of one `Block` or more."""
    by_column = np.concatenate(blocks, dtype=np.float32)
    by_row = np.empty(by_column.shape[::-1], np.float32)
    _transpose(np.ascontiguousarray(by_column), by_row)
    return by_row


@kernel
def _transpose(by_column: NDArray[np.float32], by_row: NDArray[np.float32]) -> None:
    """Transpose in tiles, so that each cache line is fetched once, and clamp infinities."""
    rows, columns = by_row.shape
    for first in range(0, rows, 64):
        for k in range(columns):
            for row in range(first, min(first + 64, rows)):
                value = by_column[k, row]
                by_row[row, k] = math.copysign(_LARGEST, value) if math.isinf(value) else value


# The `Glossary` finds each declared feature in the rows that a model scores, to put its values into
# words. A *row* is what `GraphSnapshot.rows` returns for one score: a node's columns, or an edge's
# payer's columns, then its payee's, then its own.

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
