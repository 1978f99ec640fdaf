"""The one engine: closed windows in, scores out. It does no I/O, and no result depends on a clock.

The worker, `score` and training all go through the same history and features, so what is trained
on is what is served.
"""

from collections import deque
from collections.abc import Sequence
from copy import copy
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
from .history.parts import parts
from .schemas import SCORES
from .serving import WARM_UP_WINDOWS, Serving, Sketch
from .stopwatch import Stopwatch
from .subjects import subjects


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of a window. One that held only labels has no summary."""

    seen: Observation
    scores: pa.Table
    shadow_scores: pa.Table
    summary: WindowSummary | None
    incoming_state: State


class Engine:
    """Its memory is `history`, `last_scored`, the `recent` windows, and its models' states.

    While nothing is `serving`, it keeps history all the same. A `shadow` scores beside it.
    """

    def __init__(
        self, featuriser: Featuriser, max_edges: int, shard: int = 0, serving: Serving | None = None
    ) -> None:
        self.featuriser, self.max_edges, self.shard = featuriser, max_edges, shard
        self.history = History(featuriser.rules)
        self.last_scored: int | None = None
        self.recent: deque[Sketch] = deque(maxlen=WARM_UP_WINDOWS)
        self.serving = serving
        self.shadow: Serving | None = None
        self._watch = Stopwatch()

    def fork(self) -> "Engine":
        """A copy to try things on, with no shadow, which is good until this engine next steps."""
        fork = copy(self)
        fork.history, fork.recent = self.history.fork(), self.recent.copy()
        fork.serving, fork.shadow = copy(self.serving), None
        return fork

    def step(self, window: Window) -> Outcome:
        serving, none, self._watch = self.serving, SCORES.empty_table(), Stopwatch()
        incoming, scored = serving.state if serving else {}, []
        seen = self.history.advance(window)
        self._watch.lap("history")
        if self.featuriser.scores_anything(seen):
            if serving:
                scored = self.score(seen, [serving, self.shadow] if self.shadow else [serving])
            self.last_scored = window.index
        scores, shadow_scores, *_ = *scored, none, none
        has_data = len(window.edges) or len(window.nodes)
        summary = self.summarise(window, seen, scores) if has_data else None
        return Outcome(seen, scores, shadow_scores, summary, incoming)

    def score(self, seen: Observation, models: Sequence[Serving]) -> list[pa.Table]:
        """Each model's records for a window that holds something to score.

        All its parts start from the same state, and the last one's is kept. A node that is in
        several is scored in the first.
        """
        by_node, count = self.featuriser.task == "node", self._count_parts(seen)
        incoming, tables = [each.state for each in models], [[] for _ in models]
        unscored = np.ones(len(seen.graph.keys), bool)
        for n, part in enumerate(parts(seen, count), 1):
            snapshot = self.featuriser.snapshot(part, self.last_scored)
            self._watch.lap("features")
            nodes = np.searchsorted(seen.graph.keys, part.graph.keys) if by_node else []
            for serving, state, own in zip(models, incoming, tables, strict=True):
                probabilities, serving.state = serving.model.detector.score(snapshot, state)
                self._watch.lap("model")
                records = self._records(part, serving, probabilities)
                own.append(records.filter(unscored[nodes]) if by_node else records)
            unscored[nodes] = False
            if n == count:
                self.recent.append(Sketch.of(seen.window.index, snapshot))
        order: Any = [("time", "ascending"), ("id", "ascending")]
        return [t.sort_by(order) if by_node else t for t in map(pa.concat_tables, tables)]

    def summarise(self, window: Window, seen: Observation, scores: pa.Table) -> WindowSummary:
        """Its `model` is empty if the window has only been collected."""
        serving, rules = self.serving, self.featuriser.rules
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
            parts=self._count_parts(seen),
            late=int(columns.array(seen.window.edges, "late").sum()),
            duplicates=seen.duplicates,
            conflicts=len(seen.conflicts),
            scores=len(scores),
            alerts=int(columns.array(scores, "alert").sum()),
            in_sample=bool(serving and serving.model.card.was_fitted_on(window.index, self.shard)),
            model=serving.model.version if serving else "",
            offsets={n: (int(each.min()), int(each.max())) for n, each in by_partition.items()},
            filters=filters_in(serving.state) if serving else [],
            timings_ms=self._watch.laps_ms,
        )

    def _count_parts(self, seen: Observation) -> int:
        described = len(seen.window.nodes) if self.featuriser.task == "node" else 0
        return -(-max(len(seen.window.edges), described) // self.max_edges)

    def _records(
        self, seen: Observation, serving: Serving, probabilities: NDArray[np.float64]
    ) -> pa.Table:
        task, model = self.featuriser.task, serving.model
        in_sample = model.card.was_fitted_on(seen.window.index, self.shard)
        constants = {
            "kind": task,
            "window": seen.window.index,
            "shard": self.shard,
            "in_sample": in_sample,
            "model": model.version,
            "threshold": model.detector.threshold,
        }
        rows = subjects(seen, task)
        scores: dict[str, Any] = {name: rows[name] for name in rows.column_names}
        scores |= {name: pa.repeat(value, len(rows)) for name, value in constants.items()}
        alert = (probabilities >= model.detector.threshold) & (serving.alerts and not in_sample)
        scores |= {"score": probabilities, "alert": alert}
        return pa.table(scores).select(SCORES.names).cast(SCORES)
