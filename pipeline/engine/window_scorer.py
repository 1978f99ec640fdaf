"""Scores one window with one model or more: features, the model, the policy, then reasons."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.core import GraphSnapshot, State, Thresholds
from ...streams.records import columns
from ...streams.windowing import NEVER
from ..conditions import Name, Values, field_values
from ..config import AggregateDefinition, Config
from ..features import FeatureSet, feature_set_for
from ..state import Part, WindowContext, split
from ..state.aggregates import component_for
from .active_models import ModelFailure, ServedModel, WarmupSample, require_numbers
from .holds import Confirmed, confirmed_at_arrival, confirmed_at_close, reasons_to_hold
from .policy import NO_MODEL, Action, Policy
from .reasons import AlertReasons, ReasonWriter
from .second_look import Findings, SecondLook
from .suspects import Suspects
from .tables import ALERTS, DECIDED, REASONS, REVISED, REVISIONS, SCORES, SUSPECTS


class Stopwatch:
    """A timer whose `lap` adds the time since the last lap to a stage's total in `laps_ms`."""

    def __init__(self) -> None:
        self.laps_ms: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        last, self._last = self._last, time.perf_counter()
        self.laps_ms[stage] = round(self.laps_ms.get(stage, 0) + (self._last - last) * 1_000, 3)


@dataclass(frozen=True, slots=True)
class ScoredWindow:
    """One model's scores and alerts for a window, or those of the rules alone.

    Attributes:
        decided: Each row, with its score and what the policy made of it.
        alerts: Those of its own rows, and then those that revisions have raised.
        suspects: The suspect graph afterwards, if there is one.
        suspect_log: The new rows of that graph's log.
        sample: Some of the input that the model was given.
        failure: Why a challenger gave no scores.
    """

    decided: pa.Table = field(default_factory=cache(DECIDED.empty_table))
    alerts: pa.Table = field(default_factory=cache(ALERTS.empty_table))
    revisions: pa.Table = field(default_factory=cache(REVISIONS.empty_table))
    suspects: Suspects | None = None
    suspect_log: pa.Table = field(default_factory=cache(SUSPECTS.empty_table))
    sample: WarmupSample | None = None
    failure: ModelFailure | None = None

    @property
    def scores(self) -> pa.Table:
        return self.decided.select(SCORES.names)


@dataclass(slots=True)
class _ModelRun:
    """One model's progress through the parts of a window."""

    served: ServedModel
    incoming: State
    is_challenger: bool
    suspects: Suspects | None
    in_sample: NDArray[np.bool_] | None = None  # for each subject of the whole window
    decided: list[pa.Table] = field(default_factory=list)
    alerts: list[pa.Table] = field(default_factory=list)
    findings: list[Findings] = field(default_factory=list)
    sample: WarmupSample | None = None
    failure: ModelFailure | None = None

    def result(self, context: WindowContext) -> ScoredWindow:
        if self.failure:
            return ScoredWindow(failure=self.failure)
        scored = ScoredWindow(
            _joined(self.decided, context), _joined(self.alerts, context), sample=self.sample
        )
        if not self.findings:
            return scored
        last = self.findings[-1]  # only the last part revises
        return replace(
            scored,
            alerts=pa.concat_tables([scored.alerts, last.alerts]),
            revisions=last.revisions,
            suspects=last.suspects,
            suspect_log=pa.concat_tables(each.log for each in self.findings),
        )


class WindowScorer:
    """Turns a window's context into score records. It remembers nothing between windows.

    Args:
        config: The stream's settings.
        shard: The shard that the records name.
        with_reasons: Whether alerts get reasons.

    Attributes:
        policy: Decides which rows alert.
        max_edges: A larger window is scored in parts.
        rules_alert_in_sample: False only to repeat the decisions of a commit that had it so.
        published_from: After a rebuild, the old stream has decided on the windows before this one.
    """

    def __init__(self, config: Config, shard: int = 0, *, with_reasons: bool = False) -> None:
        self.policy, self.rules_alert_in_sample = Policy(), True
        self.max_edges, self.with_reasons = config.window.max_edges, with_reasons
        self._config, self._shard, self.published_from = config, shard, NEVER
        self._feature_sets: dict[str, FeatureSet] = {}
        self._reasons = ReasonWriter(config.reasons)

    def feature_set(self, id: str) -> FeatureSet:
        if id not in self._feature_sets:
            self._feature_sets[id] = feature_set_for(self._config, id)
        return self._feature_sets[id]

    def score(
        self,
        context: WindowContext,
        models: Sequence[ServedModel],
        watch: Stopwatch | None = None,
        alerted: pa.Array | None = None,
        suspects: Suspects | None = None,
    ) -> list[ScoredWindow]:
        """Score a window that has subjects with each model, and move each model's state on.

        Each feature set is computed once, however many models use it. Every part of the window
        starts from the same state, and the state after the last part is kept. A node that is in
        several parts is scored in the first.

        The first model's errors are raised. The others are challengers: one that fails in any
        part, or whose scores are not numbers, gives no scores at all, and a `failure`.

        The ids in `alerted` raise no alert: the rules raised theirs before there was a model.

        Each model adds its own first scores to the `suspects`, which are left as they are. An
        arrival model only reads them.
        """
        watch = watch or Stopwatch()
        runs = [_ModelRun(each, each.state, n > 0, suspects) for n, each in enumerate(models)]
        for run in runs:
            with _isolating(run):
                run.in_sample = run.served.model.in_sample(context, self._shard)
        unscored = np.ones(context.subject_count, bool)
        silent = np.zeros(context.subject_count, bool)
        if alerted is not None and len(alerted):
            silent = np.asarray(pc.is_in(context.subjects()["id"], alerted))
        in_parts = self.feature_set(models[0].model.feature_set).scored_in_parts
        parts = split(context, self.max_edges) if in_parts else [Part(context, slice(None))]
        for part in parts:
            is_last = np.count_nonzero(unscored) == np.count_nonzero(unscored[part.subjects])
            snapshots: dict[str, GraphSnapshot] = {}
            for run in (each for each in runs if not each.failure):
                with _isolating(run):
                    if (id := run.served.model.feature_set) not in snapshots:
                        snapshots[id] = self.feature_set(id).compute(part.context)
                        watch.lap("features")
                    self._score_part(
                        run, part, snapshots[id], unscored, silent, watch, is_last=is_last
                    )
            unscored[part.subjects] = False
        return [run.result(context) for run in runs]

    def apply_rules(self, context: WindowContext) -> ScoredWindow:
        """Decide on a window by the rules alone. Its rows have the score 0, and name no model."""
        none = np.zeros(context.subject_count, bool)
        rows = self._rows(context, "", NO_MODEL.review, np.zeros(len(none)), in_sample=none)
        decided, alerts = self._decide(
            context, rows, np.full(len(none), np.nan), NO_MODEL, may_alert=~none
        )
        return ScoredWindow(_joined([decided], context), _joined([alerts], context))

    def _score_part(
        self,
        run: _ModelRun,
        part: Part,
        snapshot: GraphSnapshot,
        unscored: NDArray[np.bool_],
        silent: NDArray[np.bool_],
        watch: Stopwatch,
        *,
        is_last: bool,
    ) -> None:
        """Score one part. `unscored` and `silent` are of the whole window's subjects."""
        served, context, model = run.served, part.context, run.served.model
        confirmed = second = None
        if run.suspects and model.is_arrival:
            confirmed = confirmed_at_arrival(context)
            if model.metadata.arrival_reads_suspicion:
                found = run.suspects.found_by(context, self._config.axis.day)
                snapshot = self.feature_set(model.feature_set).with_suspicion(snapshot, found)
        scores, served.state = model.detector.score(snapshot, run.incoming)
        run.sample = WarmupSample.of(context.window.index, snapshot)
        watch.lap("model")
        if run.suspects and not model.is_arrival:
            revises, confirmed = is_last and not run.is_challenger, confirmed_at_close(context)
            second = SecondLook(
                run.suspects, context, scores, model, run.incoming, self._config, revises=revises
            )
            scores, served.state = second.scores, served.state | second.state
            watch.lap("suspects")
        if run.is_challenger:
            require_numbers(scores, served.state)

        def explain(alerts: NDArray[np.int64]) -> list[AlertReasons]:
            features = self.feature_set(model.feature_set)
            reasons = self._reasons.write(
                features, context, snapshot, served, alerts, scores[alerts]
            )
            if second:
                second.add_reasons(alerts, reasons)
            watch.lap("reasons")
            return reasons

        assert run.in_sample is not None
        wanted, in_sample = unscored[part.subjects], run.in_sample[part.subjects]
        thresholds = model.detector.operating_point.thresholds
        rows = self._rows(context, model.version, thresholds.review, scores, in_sample)
        may_alert = wanted & ~silent[part.subjects] & served.alerts
        decided, alerts = self._decide(
            context, rows, scores, thresholds, may_alert, explain, confirmed
        )
        run.decided.append(decided if wanted.all() else decided.filter(wanted))
        run.alerts.append(alerts)
        if second:
            # A revision may alert only on a row that could have alerted, but for its score.
            no_rule = ~np.asarray(pc.list_value_length(decided["rules"]), bool)
            is_open = may_alert & no_rule & ~in_sample & ~columns.array(decided, "alert")
            is_open &= context.window.index >= self.published_from
            found = second.conclude(is_open, self._shard, with_reasons=self.with_reasons)
            run.suspects = found.suspects
            run.findings.append(found)
            watch.lap("suspects")

    def _decide(
        self,
        context: WindowContext,
        rows: pa.Table,
        scores: NDArray[np.float64],
        thresholds: Thresholds,
        may_alert: NDArray[np.bool_],
        explain: Callable[[NDArray[np.int64]], list[AlertReasons]] | None = None,
        confirmed: Confirmed | None = None,
    ) -> tuple[pa.Table, pa.Table]:
        """The rows as `DECIDED`, and their alerts. `explain` gives the model's reasons."""
        values = _values(context, rows, scores)
        confirmed = np.zeros((len(rows), 2), bool) if confirmed is None else confirmed
        decisions = self.policy.decide(values, scores, thresholds, confirmed)
        outcome = self.policy.columns(decisions)
        alerted = (decisions.actions != Action.ALLOW) & may_alert
        if (in_sample := columns.array(rows, "in_sample")).any():
            # A score of a row whose label the model has learnt is no finding. A rule's hit is.
            by_rule = np.asarray(pc.list_value_length(outcome["rules"])) > 0
            alerted &= ~in_sample | (by_rule & self.rules_alert_in_sample) | confirmed.any(axis=1)
        for name, column in {"alert": pa.array(alerted), **outcome}.items():
            rows = rows.append_column(name, column)
        decided, positions = rows.select(DECIDED.names).cast(DECIDED), np.flatnonzero(alerted)

        reasons: list[AlertReasons] = [[]] * len(positions)
        if self.with_reasons and len(positions):
            reasons = explain(positions) if explain else reasons
            held = confirmed[positions]
            for n in np.flatnonzero(held.any(axis=1)):
                reasons[n] = reasons_to_hold(*held[n]) + reasons[n]
            for n in np.flatnonzero(decisions.fired[:, positions].any(0)).tolist():
                reasons[n] = self.policy.reasons(decisions, values, positions[n]) + reasons[n]
        alerts = decided.take(positions).append_column("reasons", pa.array(reasons, REASONS))
        for name, kind in REVISED.items():
            alerts = alerts.append_column(name, pa.nulls(len(alerts), kind))
        return decided, alerts.select(ALERTS.names)

    def _rows(
        self,
        context: WindowContext,
        model: str,
        threshold: float,
        scores: NDArray[np.float64],
        in_sample: NDArray[np.bool_],
    ) -> pa.Table:
        """Every column of `SCORES` but `alert`."""
        subjects = context.subjects()
        constants = {
            "kind": context.task,
            "window": context.window.index,
            "shard": self._shard,
            "model": model,
            "threshold": threshold,
        }
        rows: dict[str, Any] = {name: subjects[name] for name in subjects.column_names}
        rows |= {name: pa.repeat(value, len(subjects)) for name, value in constants.items()}
        return pa.table(rows | {"score": scores, "in_sample": in_sample})


def _values(context: WindowContext, rows: pa.Table, scores: NDArray[np.float64]) -> Values:
    """The values of a window's subjects. A payment is read as it came, as a server read it."""
    subjects = context.window.edges if context.task == "edge" else rows

    def read(name: Name) -> Any:
        if isinstance(name.source, AggregateDefinition):
            return context.view(component_for(name.source)).values
        return scores if name.source == "score" else field_values(subjects, name)

    return Values(len(rows), read)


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
