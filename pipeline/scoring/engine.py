"""The one engine: closed windows in, scores out. It does no I/O, and no result depends on a clock.

The worker, `score` and training all go through the same history and features, so what is trained
on is what is served.
"""

from collections import deque
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core.snapshot import GraphSnapshot
from ...models.core.state import State
from ...models.deft.layer import filters_in
from ...streams.records import columns
from ...streams.records.types import WindowSummary
from ...streams.windowing.windower import Window
from ..archive.tables import ALERTS, REASONS, SCORES
from ..features.featuriser import Featuriser
from ..state.parts import count_parts, parts
from ..state.subjects import subjects
from .active_models import WARM_UP_WINDOWS, ServedModel, WarmupSample
from .history import History, WindowContext
from .reasons import Reasoner
from .stopwatch import Stopwatch


class Records(NamedTuple):
    scores: pa.Table = SCORES.empty_table()
    alerts: pa.Table = ALERTS.empty_table()


@dataclass(frozen=True, slots=True)
class WindowResult:
    """What became of a window. One that held only labels has no summary."""

    context: WindowContext
    scores: pa.Table
    alerts: pa.Table
    shadow_scores: pa.Table
    summary: WindowSummary | None
    incoming_state: State


class Engine:
    """Its memory is `history`, `last_scored`, the `recent` windows, and its models' states.

    While nothing is `serving`, it keeps history all the same. A `shadow` scores beside it.
    Without a `reasoner`, alerts have no reasons.
    """

    def __init__(
        self,
        featuriser: Featuriser,
        max_edges: int,
        shard: int = 0,
        serving: ServedModel | None = None,
        reasoner: Reasoner | None = None,
    ) -> None:
        self.featuriser, self.max_edges, self.shard = featuriser, max_edges, shard
        self.history = History(featuriser.rules)
        self.last_scored: int | None = None
        self.recent: deque[WarmupSample] = deque(maxlen=WARM_UP_WINDOWS)
        self.serving, self.reasoner = serving, reasoner
        self.shadow: ServedModel | None = None
        self._watch = Stopwatch()

    def fork(self) -> "Engine":
        """A copy to try things on, with no shadow or reasons, until this engine next steps."""
        fork = copy(self)
        fork.history, fork.recent = self.history.fork(), self.recent.copy()
        fork.serving, fork.shadow, fork.reasoner = copy(self.serving), None, None
        return fork

    def step(self, window: Window) -> WindowResult:
        serving, self._watch = self.serving, Stopwatch()
        incoming, scored = serving.state if serving else {}, []
        context = self.history.advance(window)
        self._watch.lap("history")
        if self.featuriser.scores_anything(context):
            if serving:
                scored = self.score(context, [serving, self.shadow] if self.shadow else [serving])
            self.last_scored = window.index
        (scores, alerts), (shadow_scores, _), *_ = *scored, Records(), Records()
        has_data = len(window.edges) or len(window.nodes)
        summary = self.summarise(window, context, scores) if has_data else None
        return WindowResult(context, scores, alerts, shadow_scores, summary, incoming)

    def score(self, context: WindowContext, models: Sequence[ServedModel]) -> list[Records]:
        """Each model's records for a window that holds something to score.

        All its parts start from the same state, and the last one's is kept. A node that is in
        several is scored in the first.
        """
        task = self.featuriser.task
        by_node, count = task == "node", count_parts(context, task, self.max_edges)
        incoming, tables = [each.state for each in models], [[] for _ in models]
        unscored = np.ones(len(context.graph.keys), bool)
        for n, part in enumerate(parts(context, count), 1):
            snapshot = self.featuriser.snapshot(part, self.last_scored)
            self._watch.lap("features")
            nodes = np.searchsorted(context.graph.keys, part.graph.keys) if by_node else []
            for serving, state, own in zip(models, incoming, tables, strict=True):
                probabilities, serving.state = serving.model.detector.score(snapshot, state)
                self._watch.lap("model")
                scores = self._records(part, serving, probabilities)
                alerted = columns.array(scores, "alert") & (unscored[nodes] if by_node else True)
                alerts = self._alerts(part, snapshot, serving, scores, np.flatnonzero(alerted))
                own.append((scores.filter(unscored[nodes]) if by_node else scores, alerts))
            unscored[nodes] = False
            if n == count:
                self.recent.append(WarmupSample.of(context.window.index, snapshot))

        def joined(pieces: Sequence[pa.Table]) -> pa.Table:
            order: Any = [("time", "ascending"), ("id", "ascending")]
            return pa.concat_tables(pieces).sort_by(order) if by_node else pa.concat_tables(pieces)

        return [Records(*map(joined, zip(*own, strict=True))) for own in tables]

    def summarise(self, window: Window, context: WindowContext, scores: pa.Table) -> WindowSummary:
        """Its `model` is empty if the window has only been collected."""
        serving, rules = self.serving, self.featuriser.rules
        bounds: Any = rules.axis.format(
            np.array([0, rules.spec.length]) + rules.spec.start(window.index)
        )
        partition, offset = (columns.array(window.edges, name) for name in ("partition", "offset"))
        by_partition = {int(n): offset[partition == n] for n in np.unique(partition)}
        return WindowSummary(
            window=window.index,
            shard=self.shard,
            start=bounds[0],
            end=bounds[1],
            edges=len(context.window.edges),
            nodes=len(context.graph.keys),
            labels=len(window.labels),
            parts=count_parts(context, self.featuriser.task, self.max_edges),
            late=int(columns.array(context.window.edges, "late").sum()),
            duplicates=context.duplicates,
            conflicts=len(context.conflicts),
            scores=len(scores),
            alerts=int(columns.array(scores, "alert").sum()),
            in_sample=bool(
                serving and serving.model.metadata.was_fitted_on(window.index, self.shard)
            ),
            model=serving.model.version if serving else "",
            offsets={n: (int(each.min()), int(each.max())) for n, each in by_partition.items()},
            filters=filters_in(serving.state) if serving else [],
            timings_ms=self._watch.laps_ms,
        )

    def _alerts(
        self,
        context: WindowContext,
        snapshot: GraphSnapshot,
        serving: ServedModel,
        scores: pa.Table,
        rows: NDArray[np.int64],
    ) -> pa.Table:
        alerts, reasons = scores.take(rows), [[]] * len(rows)
        if self.reasoner and len(rows):
            reasons = self.reasoner(
                context, snapshot, serving, rows, columns.array(alerts, "score")
            )
            self._watch.lap("reasons")
        return alerts.append_column("reasons", pa.array(reasons, REASONS))

    def _records(
        self, context: WindowContext, serving: ServedModel, probabilities: NDArray[np.float64]
    ) -> pa.Table:
        task, model = self.featuriser.task, serving.model
        in_sample = model.metadata.was_fitted_on(context.window.index, self.shard)
        constants = {
            "kind": task,
            "window": context.window.index,
            "shard": self.shard,
            "in_sample": in_sample,
            "model": model.version,
            "threshold": model.detector.threshold,
        }
        rows = subjects(context, task)
        scores: dict[str, Any] = {name: rows[name] for name in rows.column_names}
        scores |= {name: pa.repeat(value, len(rows)) for name, value in constants.items()}
        alert = (probabilities >= model.detector.threshold) & (serving.alerts and not in_sample)
        scores |= {"score": probabilities, "alert": alert}
        return pa.table(scores).select(SCORES.names).cast(SCORES)
