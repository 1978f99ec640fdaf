"""The interface of a feature set: what turns a window's context into a model's input."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.core.jit import kernel
from ...models.core.settings import Task
from ...models.core.snapshot import GraphSnapshot
from ...streams.windowing.windower import Window
from ..config.history import HistoryConfig
from ..state.component import StateComponent
from ..state.window_context import WindowContext
from ..state.window_graph import WindowGraph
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
