"""The one engine: closed windows in, scores out. It does no I/O, and no result depends on a clock.

The worker, `score` and training all go through the same history and features, so what is trained
on is what is served.
"""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..models.deft.layer import State, filters_in
from ..streams import columns
from ..streams.records import WindowSummary
from ..streams.windows.windower import Window
from .features.featuriser import Featuriser
from .history.history import History, Observation
from .model import Model
from .schemas import SCORES
from .subjects import subjects


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of a window. One that held only labels has no summary."""

    seen: Observation
    scores: pa.Table
    summary: WindowSummary | None
    incoming_state: State


class Engine:
    """Its whole memory is `history`, the model's evolving `state` and `last_scored`."""

    def __init__(self, featuriser: Featuriser, model: Model, shard: int = 0) -> None:
        self.history = History(featuriser.rules)
        self.state: State = {}
        self.last_scored: int | None = None
        self.model, self.shard = model, shard
        self._featuriser = featuriser

    def step(self, window: Window) -> Outcome:
        incoming, scores, watch = self.state, SCORES.empty_table(), _Stopwatch()
        seen = self.history.advance(window)
        watch.lap("history")
        if self._featuriser.scores_anything(seen):
            snapshot = self._featuriser.snapshot(seen, self.last_scored)
            watch.lap("features")
            probabilities, self.state = self.model.detector.score(snapshot, incoming)
            self.last_scored = window.index
            watch.lap("model")
            scores = self._scores(seen, probabilities)
        has_data = len(window.edges) or len(window.nodes)
        summary = self._summary(window, seen, scores, watch.laps_ms) if has_data else None
        return Outcome(seen, scores, summary, incoming)

    def _scores(self, seen: Observation, probabilities: NDArray[np.float64]) -> pa.Table:
        task, threshold = self._featuriser.task, self.model.detector.threshold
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
        scores |= {"score": probabilities, "alert": (probabilities >= threshold) & (not in_sample)}
        table = pa.table(scores).select(SCORES.names).cast(SCORES)
        return (
            table if task == "edge" else table.sort_by([("time", "ascending"), ("id", "ascending")])
        )

    def _summary(
        self, window: Window, seen: Observation, scores: pa.Table, timings_ms: dict[str, float]
    ) -> WindowSummary:
        rules = self._featuriser.rules
        bounds: Any = rules.axis.spell(
            np.array([0, rules.spec.length]) + rules.spec.start(window.index)
        )
        partition, offset = (columns.array(window.edges, name) for name in ("partition", "offset"))
        by_partition = {int(n): offset[partition == n] for n in np.unique(partition)}
        return WindowSummary(
            window=window.index,
            shard=self.shard,
            start=bounds[0],
            end=bounds[1],
            edges=len(seen.window.edges),
            nodes=len(seen.graph.keys),
            labels=len(window.labels),
            late=int(columns.array(seen.window.edges, "late").sum()),
            duplicates=seen.duplicates,
            conflicts=len(seen.conflicts),
            scores=len(scores),
            alerts=int(columns.array(scores, "alert").sum()),
            in_sample=self.model.card.was_fitted_on(window.index),
            model=self.model.version,
            offsets={n: (int(each.min()), int(each.max())) for n, each in by_partition.items()},
            filters=filters_in(self.state),
            timings_ms=timings_ms,
        )


class _Stopwatch:
    def __init__(self) -> None:
        self.laps_ms: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        last, self._last = self._last, time.perf_counter()
        self.laps_ms[stage] = round((self._last - last) * 1_000, 3)
