"""Scores one window with one model or more: features, the model, the policy, then reasons."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core.snapshot import GraphSnapshot
from ...models.core.state import State
from ...streams.records import columns
from ..config.config import Config
from ..features.catalog import feature_set_for
from ..features.feature_set import FeatureSet
from ..state.parts import Part, split
from ..state.window_context import WindowContext
from .active_models import ServedModel, WarmupSample
from .model_failure import ModelFailure, require_numbers
from .policy import Policy, ThresholdPolicy
from .reasons import ReasonWriter
from .stopwatch import Stopwatch
from .tables import ALERTS, REASONS, SCORES


@dataclass(frozen=True, slots=True)
class ScoredWindow:
    """One model's scores and alerts for a window.

    Attributes:
        sample: Some of the input that the model was given.
        failure: Why a challenger gave no scores.
    """

    scores: pa.Table = field(default_factory=SCORES.empty_table)
    alerts: pa.Table = field(default_factory=ALERTS.empty_table)
    sample: WarmupSample | None = None
    failure: ModelFailure | None = None


@dataclass(slots=True)
class _ModelRun:
    """One model's progress through the parts of a window."""

    served: ServedModel
    incoming: State
    is_challenger: bool
    in_sample: NDArray[np.bool_] | None = None  # for each subject of the whole window
    scores: list[pa.Table] = field(default_factory=list)
    alerts: list[pa.Table] = field(default_factory=list)
    sample: WarmupSample | None = None
    failure: ModelFailure | None = None


class WindowScorer:
    """Turns a window's context into score records. It remembers nothing between windows.

    Args:
        config: The stream's settings.
        shard: The shard that the records name.
        with_reasons: Whether alerts get reasons.

    Attributes:
        policy: Decides which rows alert.
        max_edges: A larger window is scored in parts.
    """

    def __init__(self, config: Config, shard: int = 0, *, with_reasons: bool = False) -> None:
        self.policy: Policy = ThresholdPolicy()
        self.max_edges, self.with_reasons = config.window.max_edges, with_reasons
        self._config, self._shard = config, shard
        self._feature_sets: dict[str, FeatureSet] = {}
        self._reasons = ReasonWriter(config.reasons)

    def feature_set(self, id: str) -> FeatureSet:
        if id not in self._feature_sets:
            self._feature_sets[id] = feature_set_for(self._config, id)
        return self._feature_sets[id]

    def score(
        self, context: WindowContext, models: Sequence[ServedModel], watch: Stopwatch | None = None
    ) -> list[ScoredWindow]:
        """Score a window that has subjects with each model, and move each model's state on.

        Each feature set is computed once, however many models use it. Every part of the window
        starts from the same state, and the state after the last part is kept. A node that is in
        several parts is scored in the first.

        The first model's errors are raised. The others are challengers: one that fails in any
        part, or whose scores are not numbers, gives no scores at all, and a `failure`.
        """
        watch = watch or Stopwatch()
        runs = [_ModelRun(each, each.state, is_challenger=n > 0) for n, each in enumerate(models)]
        for run in runs:
            with _isolating(run):
                run.in_sample = run.served.model.in_sample(context, self._shard)
        unscored = np.ones(context.subject_count, bool)
        for part in split(context, self.max_edges):
            snapshots: dict[str, GraphSnapshot] = {}
            for run in (each for each in runs if not each.failure):
                with _isolating(run):
                    if (id := run.served.model.feature_set) not in snapshots:
                        snapshots[id] = self.feature_set(id).compute(part.context)
                        watch.lap("features")
                    self._score_part(run, part, snapshots[id], unscored[part.subjects], watch)
            unscored[part.subjects] = False
        return [
            ScoredWindow(failure=run.failure)
            if run.failure
            else ScoredWindow(
                _joined(run.scores, context), _joined(run.alerts, context), run.sample
            )
            for run in runs
        ]

    def _score_part(
        self,
        run: _ModelRun,
        part: Part,
        snapshot: GraphSnapshot,
        wanted: NDArray[np.bool_],
        watch: Stopwatch,
    ) -> None:
        served, context = run.served, part.context
        probabilities, served.state = served.model.detector.score(snapshot, run.incoming)
        if run.is_challenger:
            require_numbers(probabilities, served.state)
        run.sample = WarmupSample.of(context.window.index, snapshot)
        watch.lap("model")

        assert run.in_sample is not None
        in_sample = run.in_sample[part.subjects]
        rows = self._rows(context, served, probabilities, in_sample)
        alerted = self.policy.decide(rows, snapshot).alerts & ~in_sample & served.alerts
        scores = rows.append_column("alert", pa.array(alerted)).select(SCORES.names).cast(SCORES)
        run.scores.append(scores if wanted.all() else scores.filter(wanted))

        positions = np.flatnonzero(alerted & wanted)
        alerts, reasons = scores.take(positions), [[]] * len(positions)
        if self.with_reasons and len(positions):
            feature_set = self.feature_set(served.model.feature_set)
            alert_scores = columns.array(alerts, "score")
            reasons = self._reasons.write(
                feature_set, context, snapshot, served, positions, alert_scores
            )
            watch.lap("reasons")
        run.alerts.append(alerts.append_column("reasons", pa.array(reasons, REASONS)))

    def _rows(
        self,
        context: WindowContext,
        served: ServedModel,
        probabilities: NDArray[np.float64],
        in_sample: NDArray[np.bool_],
    ) -> pa.Table:
        """Every column of `SCORES` but `alert`."""
        subjects = context.subjects()
        constants = {
            "kind": context.task,
            "window": context.window.index,
            "shard": self._shard,
            "model": served.model.version,
            "threshold": served.model.detector.threshold,
        }
        rows: dict[str, Any] = {name: subjects[name] for name in subjects.column_names}
        rows |= {name: pa.repeat(value, len(subjects)) for name, value in constants.items()}
        return pa.table(rows | {"score": probabilities, "in_sample": in_sample})


@contextmanager
def _isolating(run: _ModelRun) -> Iterator[None]:
    """Keep a challenger's error in its run. The champion's is raised."""
    try:
        yield
    except Exception as error:
        if not run.is_challenger:
            raise
        run.failure = ModelFailure(run.served.model.version, "scoring in shadow", error)


def _joined(parts: list[pa.Table], context: WindowContext) -> pa.Table:
    """The parts' records in the order of time, in which edges already are."""
    rows = pa.concat_tables(parts)
    if context.task == "edge":
        return rows
    return rows.sort_by([("time", "ascending"), ("id", "ascending")])
