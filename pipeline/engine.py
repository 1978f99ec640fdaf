"""The one engine: closed windows in, scores out. It does no I/O, and no result depends on a clock.

The worker, `score` and training all go through the same history and features, so what is trained
on is what is served.
"""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..models.deft.layer import State, filters_in
from ..streams import columns
from ..streams.records import WindowSummary
from ..streams.windows.windower import Window
from .history.history import History, Observation
from .schemas import SCORES
from .serving import Serving


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of a window. One that held only labels has no summary."""

    seen: Observation
    scores: pa.Table
    summary: WindowSummary | None
    incoming_state: State


class Engine:
    """Its whole memory is `history`, `last_scored`, and the state of what is `serving`."""

    def __init__(self, serving: Serving) -> None:
        self.serving, self._featuriser = serving, serving.featuriser
        self.history = History(self._featuriser.rules)
        self.last_scored: int | None = None

    def step(self, window: Window) -> Outcome:
        incoming, scores, watch = self.serving.state, SCORES.empty_table(), _Stopwatch()
        seen = self.history.advance(window)
        watch.lap("history")
        if self._featuriser.scores_anything(seen):
            scores = self.serving.score(seen, self.last_scored, watch.lap)
            self.last_scored = window.index
        has_data = len(window.edges) or len(window.nodes)
        summary = self._summary(window, seen, scores, watch.laps_ms) if has_data else None
        return Outcome(seen, scores, summary, incoming)

    def _summary(
        self, window: Window, seen: Observation, scores: pa.Table, timings_ms: dict[str, float]
    ) -> WindowSummary:
        serving, rules = self.serving, self._featuriser.rules
        bounds: Any = rules.axis.spell(
            np.array([0, rules.spec.length]) + rules.spec.start(window.index)
        )
        partition, offset = (columns.array(window.edges, name) for name in ("partition", "offset"))
        by_partition = {int(n): offset[partition == n] for n in np.unique(partition)}
        return WindowSummary(
            window=window.index,
            shard=serving.shard,
            start=bounds[0],
            end=bounds[1],
            edges=len(seen.window.edges),
            nodes=len(seen.graph.keys),
            labels=len(window.labels),
            parts=serving.count_parts(seen),
            late=int(columns.array(seen.window.edges, "late").sum()),
            duplicates=seen.duplicates,
            conflicts=len(seen.conflicts),
            scores=len(scores),
            alerts=int(columns.array(scores, "alert").sum()),
            in_sample=serving.model.card.was_fitted_on(window.index),
            model=serving.model.version,
            offsets={n: (int(each.min()), int(each.max())) for n, each in by_partition.items()},
            filters=filters_in(serving.state),
            timings_ms=timings_ms,
        )


class _Stopwatch:
    def __init__(self) -> None:
        self.laps_ms: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        last, self._last = self._last, time.perf_counter()
        self.laps_ms[stage] = round(self.laps_ms.get(stage, 0) + (self._last - last) * 1_000, 3)
