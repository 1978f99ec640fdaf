"""Turns each observed window into the snapshot that a model takes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ...models.settings import Task
from ...models.snapshot import Snapshot
from ...streams.windows.windower import WINDOWED, Window
from ..history.history import History, Observation
from ..history.rules import HistoryRules
from . import edges, nodes
from .common import Features

FeatureSet = Literal["history", "paper"]

# Part of the fingerprint. A change to any feature's meaning needs a new one, beside the old.
VERSION = 1

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, slots=True)
class Featuriser:
    """The `paper` set has no history: a stream's own node features, or else degrees."""

    rules: HistoryRules
    task: Task
    feature_set: FeatureSet = "history"

    def scores_anything(self, seen: Observation) -> bool:
        """A window with nothing to score does not step the model."""
        return len(seen.graph.src if self.task == "edge" else seen.graph.keys) > 0

    def snapshot(self, seen: Observation, last_scored: int | None) -> Snapshot:
        graph, (by_node, by_edge) = seen.graph, self._features(seen)
        return Snapshot(
            _stack(by_node, len(graph.keys)),
            np.stack([graph.src, graph.dst]),
            _stack(by_edge, len(graph.src)),
            1 if last_scored is None else seen.window.index - last_scored,
        )

    def names(self) -> dict[str, list[str]]:
        """The columns of a snapshot's node and edge features."""
        empty = Window(0, *(schema.empty_table() for schema in WINDOWED.values()))
        by_node, by_edge = self._features(History(self.rules).advance(empty))
        return {"nodes": list(by_node), "edges": list(by_edge)}

    def _features(self, seen: Observation) -> tuple[Features, Features]:
        if self.feature_set == "paper":
            by_node = nodes.described(seen, self.rules) or nodes.degree_codes(seen.graph)
            describe = edges.described
        else:
            by_node, describe = nodes.node_features(seen, self.rules), edges.edge_features
        return by_node, describe(seen, self.rules) if self.task == "edge" else {}


def _stack(features: Features, rows: int) -> NDArray[np.float32]:
    by_feature = np.empty((len(features), rows), np.float32)
    for row, values in zip(by_feature, features.values(), strict=True):
        row[:] = values.clip(-_LARGEST, _LARGEST) if values.dtype == np.float64 else values
    return np.ascontiguousarray(by_feature.T)
