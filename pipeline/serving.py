"""A model in service: observed windows in, score records out, and a state that evolves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..models.deft.layer import State
from .features.featuriser import Featuriser
from .history.history import Observation
from .history.parts import parts
from .model import Model
from .schemas import SCORES
from .subjects import subjects


@dataclass(slots=True)
class Serving:
    featuriser: Featuriser
    model: Model
    max_edges: int
    shard: int = 0
    alerts: bool = True
    state: State = field(default_factory=dict)

    def count_parts(self, seen: Observation) -> int:
        described = len(seen.window.nodes) if self.featuriser.task == "node" else 0
        return -(-max(len(seen.window.edges), described) // self.max_edges)

    def score(
        self,
        seen: Observation,
        last_scored: int | None,
        lap: Callable[[str], None] = lambda _: None,
    ) -> pa.Table:
        """Score a window that holds something to score. `lap` is told of each stage as it ends.

        All its parts start from the same state, and the last one's is kept. A node that is in
        several is scored in the first.
        """
        incoming, scores, task = self.state, [], self.featuriser.task
        unscored = np.ones(len(seen.graph.keys), bool)
        for part in parts(seen, self.count_parts(seen)):
            snapshot = self.featuriser.snapshot(part, last_scored)
            lap("features")
            probabilities, self.state = self.model.detector.score(snapshot, incoming)
            lap("model")
            records = self._records(part, probabilities)
            if task == "node":
                nodes = np.searchsorted(seen.graph.keys, part.graph.keys)
                records, unscored[nodes] = records.filter(unscored[nodes]), False
            scores.append(records)
        whole = pa.concat_tables(scores)
        return (
            whole if task == "edge" else whole.sort_by([("time", "ascending"), ("id", "ascending")])
        )

    def _records(self, seen: Observation, probabilities: NDArray[np.float64]) -> pa.Table:
        task, threshold = self.featuriser.task, self.model.detector.threshold
        in_sample = self.model.card.was_fitted_on(seen.window.index)
        constants = {
            "kind": task,
            "window": seen.window.index,
            "shard": self.shard,
            "in_sample": in_sample,
            "model": self.model.version,
            "threshold": threshold,
        }
        rows = subjects(seen, task)
        scores: dict[str, Any] = {name: rows[name] for name in rows.column_names}
        scores |= {name: pa.repeat(value, len(rows)) for name, value in constants.items()}
        alert = (probabilities >= threshold) & (self.alerts and not in_sample)
        scores |= {"score": probabilities, "alert": alert}
        return pa.table(scores).select(SCORES.names).cast(SCORES)
