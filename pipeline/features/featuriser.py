"""Turns each observed window into the snapshot that a model takes."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ...models.core.jit import kernel
from ...models.core.settings import Task
from ...models.core.snapshot import GraphSnapshot
from ...streams.windowing.windower import WINDOWED, Window
from ..config.history import HistoryConfig
from ..scoring.history import History, WindowContext
from .v1 import edges, nodes
from .v1.common import Features

FeatureSet = Literal["history", "paper"]

# Part of the fingerprint. A change to any feature's meaning needs a new one, beside the old.
VERSION = 1

_LARGEST = np.finfo(np.float32).max
_ROWS_AT_ONCE = 1 << 14


@dataclass(frozen=True, slots=True)
class Featuriser:
    """The `paper` set has no history: a stream's own node features, or else degrees."""

    rules: HistoryConfig
    task: Task
    feature_set: FeatureSet = "history"

    def scores_anything(self, context: WindowContext) -> bool:
        """A window with nothing to score does not step the model."""
        return len(context.graph.src if self.task == "edge" else context.graph.keys) > 0

    def snapshot(self, context: WindowContext, last_scored: int | None) -> GraphSnapshot:
        graph = context.graph
        return GraphSnapshot(
            _stack(self._by_node(context), len(graph.keys)),
            np.stack([graph.src, graph.dst]),
            _stack(self._by_edge(context), len(graph.src)),
            1 if last_scored is None else context.window.index - last_scored,
        )

    def names(self) -> dict[str, list[str]]:
        """The columns of a snapshot's node and edge features."""
        empty = Window(0, *(schema.empty_table() for schema in WINDOWED.values()))
        context = History(self.rules).advance(empty)
        return {"nodes": list(self._by_node(context)), "edges": list(self._by_edge(context))}

    def _by_node(self, context: WindowContext) -> Features:
        if self.feature_set == "paper":
            return nodes.described(context, self.rules) or nodes.degree_codes(context.graph)
        return nodes.node_features(context, self.rules)

    def _by_edge(self, context: WindowContext) -> Features:
        describe = edges.described if self.feature_set == "paper" else edges.edge_features
        return describe(context, self.rules) if self.task == "edge" else {}


def _stack(features: Features, rows: int) -> NDArray[np.float32]:
    by_row = np.empty((rows, len(features)), np.float32)
    for start in range(0, rows, _ROWS_AT_ONCE):
        part = by_row[start : start + _ROWS_AT_ONCE]
        by_feature = np.empty(part.shape[::-1], np.float32)
        with np.errstate(over="ignore"):
            for row, values in zip(by_feature, features.values(), strict=True):
                row[:] = values[start : start + _ROWS_AT_ONCE]
        _transpose(by_feature, part)
    return by_row


@kernel
def _transpose(by_feature: NDArray[np.float32], by_row: NDArray[np.float32]) -> None:
    """A few rows at a time, so that each line of the cache is fetched once. None stays infinite."""
    rows, features = by_row.shape
    for first in range(0, rows, 64):
        for k in range(features):
            for row in range(first, min(first + 64, rows)):
                value = by_feature[k, row]
                by_row[row, k] = math.copysign(_LARGEST, value) if math.isinf(value) else value
