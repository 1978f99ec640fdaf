"""The one engine: closed windows in, scores out.

The worker, `score` and `backfill` all step this engine, and training replays the same history and
features, so what is trained on is what is served.
"""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ...models.core import State
from ...models.deft import filters_in
from ...streams.records import WindowSummary, columns
from ...streams.windowing import Window
from ..config import Config
from ..state import (
    Keys,
    WindowContext,
    WindowGraph,
    count_parts,
    counterparties_in,
    hash_ids,
    hubs_among,
    stored_counterparties,
)
from .account_scores import changed_accounts
from .active_models import WARM_UP_WINDOWS, ModelFailure, ServedModel, WarmupSample
from .history import History, HistoryStep
from .model import Model
from .policy import Policy
from .recall import RecentScores
from .second_look import take_labels
from .suspects import Suspects
from .tables import ACCOUNT_SCORES, SCORES, SUSPECTS
from .window_scorer import ScoredWindow, Stopwatch, WindowScorer


@dataclass(frozen=True, slots=True)
class WindowResult:
    """All that came of one closed window.

    Attributes:
        window: The window's inputs, without repeats.
        applied_labels: The labels that entered history.
        conflicts: The edges that reused an id with other content.
        updates: The records that gave a payment another status.
        decided: Each row with the policy's action, and with the champion's score if there is one.
        scores: The champion's scores.
        alerts: The rows that alert, with their reasons, and then the revisions that do.
        revisions: The champion's later scores of earlier windows' payments.
        account_scores: The accounts whose risk the close has changed.
        suspect_log: The new rows of the table `suspects`.
        shadow_scores: The challenger's scores.
        summary: The record for the topic `windows`. A window that held only labels has none.
        incoming_state: The champion's evolving state before the window, which `verify` needs.
        graph: The window's edges as arrays.
        hubs: The number of counterparties of each account or link that has very many, by its key.
        likely_pairs: If there are alerts, the suspect graph's `likely_pairs`, for their cases.
        challenger_failure: Why the challenger was dropped in this window, if it was.
    """

    window: Window
    applied_labels: pa.Table
    conflicts: pa.Table
    updates: pa.Table
    decided: pa.Table
    scores: pa.Table
    alerts: pa.Table
    revisions: pa.Table
    account_scores: pa.Table
    suspect_log: pa.Table
    shadow_scores: pa.Table
    summary: WindowSummary | None
    incoming_state: State
    graph: WindowGraph
    hubs: dict[int, float]
    likely_pairs: Keys
    challenger_failure: ModelFailure | None = None

    @property
    def edges_at_close(self) -> pa.Table:
        return self.graph.updates.applied_to(self.window.edges)


class Engine:
    """Scores one graph's windows in order. It does no I/O, and no result depends on a clock.

    Args:
        config: The stream's settings.
        champion: The model whose scores are published. Without one, the rules alone alert.
            If it is an arrival model, the scores are those that `serve` would have given.
        shard: The shard that the records name.
        with_reasons: Whether alerts get reasons.
        policy: The rules. `CheckpointedEngine` may replace those of the `scorer` between steps.

    Attributes:
        champion: Between steps, `CheckpointedEngine` or `BacklogScorer` may replace it.
        challenger: A model that scores beside the champion, in shadow. If it fails, or its
            features or their state do, it is dropped, and the champion's scores are unaffected.
            The worker's `ModelSwitcher` sets it, and so does `simulate_stream`.
        history: The state that features read. It must hold the state components of both models'
            feature sets. `CheckpointedEngine` replaces it on recovery.
        suspects: The suspect graph, if the stream keeps one. Only a champion moves it on.
            `CheckpointedEngine` replaces it on recovery.
        recent: The scores from which the payments of a confirmed account are recalled.
        samples: For each feature set, the latest windows on which to warm a new model.
            `CheckpointedEngine` refills them on recovery.
        scorer: Computes features and scores. `BacklogScorer` has an engine and a `history` of its
            own, but gives that engine the live one's `scorer`, `samples`, `suspects` and `recent`.
    """

    def __init__(
        self,
        config: Config,
        champion: ServedModel | None = None,
        shard: int = 0,
        *,
        with_reasons: bool = False,
        policy: Policy | None = None,
    ) -> None:
        self.champion, self.shard = champion, shard
        self.challenger: ServedModel | None = None
        self.scorer = WindowScorer(config, shard, with_reasons=with_reasons)
        feature_set = champion.model.feature_set if champion else config.feature_set
        self.scorer.policy = policy = policy or Policy()
        components = [*self.scorer.feature_set(feature_set).state_names, *policy.state_names]
        self._at_close = None  # leaves the suspicion that an arrival model reads
        if champion and champion.model.at_close:
            self._at_close = ServedModel(champion.model.at_close)
            components += self._state_names(self._at_close)
        self.history = History(config.history_config, config.task, components)
        self.samples: dict[str, deque[WarmupSample]] = {}
        self.suspects = config.suspect_limits and Suspects.empty(config.suspect_limits)
        self.recent = RecentScores(config.suspect_limits.over if config.suspect_limits else 1)
        self._config, self._spec, self._axis = config, config.spec, config.axis
        self._hub_counterparties = config.cases.hub_counterparties

    def step(
        self, window: Window, *, summarise: bool = False, alerted: pa.Array | None = None
    ) -> WindowResult:
        """Move history on by a closed window, and score it.

        With `summarise`, even a window with no edges or nodes gets a summary. The ids in `alerted`
        have had an alert already, and get no other.
        """
        watch, champion = Stopwatch(), self.champion
        incoming = champion.state if champion else {}
        self.history.required = None
        if champion:
            self.history.required = [*self._state_names(champion), *self.scorer.policy.state_names]
        step = self.history.advance(window)
        failure = self._drop_challenger_without_state()
        watch.lap("history")

        scored = shadow = ScoredWindow()
        closed = None
        before, recalled = self.suspects, self._recall(step.context)
        if champion and step.context.subject_count:
            models = [champion, self.challenger] if self.challenger else [champion]
            results = self.scorer.score(step.context, models, watch, alerted, self.suspects)
            scored, shadow = results[0], results[1] if self.challenger else shadow
            if self._at_close:
                [closed] = self.scorer.score(step.context, [self._at_close], suspects=self.suspects)
                scored = replace(scored, suspects=closed.suspects)
            samples = {
                served.model.feature_set: result.sample
                for served, result in zip(models, results, strict=True)
                if result.sample
            }
            for feature_set, sample in samples.items():
                self.samples_of(feature_set).append(sample)
            for unused in self.samples.keys() - samples.keys():  # they age out, a window at a time
                if len(self.samples[unused]) > 1:
                    self.samples[unused].popleft()
                else:
                    del self.samples[unused]
            if shadow.failure:
                failure = shadow.failure
                self.challenger = None
        elif self.scorer.policy.rules and step.context.subject_count:
            scored = self.scorer.apply_rules(step.context)
        elif champion and self.suspects and len(step.context.applied_labels):
            found = take_labels(self.suspects, step.context, self._config, self.shard)
            scored = ScoredWindow(suspects=found.suspects, suspect_log=found.log)
        self.suspects = scored.suspects or self.suspects
        accounts = self._account_scores(before, step.context, closed or scored)
        watch.lap("suspects")

        scores, summary = scored.scores if champion else SCORES.empty_table(), None
        if summarise or len(window.edges) or len(window.nodes):
            summary = self._summarise(window, step, scores, len(scored.alerts), watch)
        return WindowResult(
            window=step.context.window,
            applied_labels=step.context.applied_labels,
            conflicts=step.conflicts,
            updates=step.updates,
            decided=scored.decided,
            scores=scores,
            alerts=scored.alerts,
            revisions=scored.revisions,
            account_scores=accounts,
            suspect_log=pa.concat_tables([recalled, scored.suspect_log]),
            shadow_scores=shadow.scores,
            summary=summary,
            incoming_state=incoming,
            graph=step.context.graph,
            hubs=self._hubs(step.context, scored) if len(scored.decided) else {},
            likely_pairs=self._likely_pairs(scored),
            challenger_failure=failure,
        )

    def samples_of(self, feature_set: str) -> deque[WarmupSample]:
        return self.samples.setdefault(feature_set, deque(maxlen=WARM_UP_WINDOWS))

    def warmed(self, model: Model, *, alerts: bool = True) -> ServedModel:
        """A model that is ready to take over, with its state evolved through the latest windows."""
        return ServedModel(model, alerts).warm_and_try(self.samples_of(model.feature_set))

    def _recall(self, context: WindowContext) -> pa.Table:
        """Add to the suspects the payments of newly confirmed accounts, and return their log."""
        if not (self.champion and self.suspects):
            return SUSPECTS.empty_table()
        log = self.recent.recall(self.suspects.graph, context, self.history, self.shard)
        self.suspects = self.suspects.joined_by(log)
        return log

    def _account_scores(
        self, before: Suspects | None, context: WindowContext, scored: ScoredWindow
    ) -> pa.Table:
        """What the close has changed. It also remembers the window's scores, for `_recall`."""
        champion, window = self.champion, context.window.index
        if not (champion and before and scored.suspects):
            return ACCOUNT_SCORES.empty_table()
        may_alert = champion.alerts and window >= self.scorer.published_from
        self.recent.add(window, scored.decided, scored.alerts, may_alert=may_alert)
        version = champion.model.version
        return changed_accounts(before, scored.suspects, context, shard=self.shard, model=version)

    def _hubs(self, context: WindowContext, scored: ScoredWindow) -> dict[int, float]:
        """Those of the window, and of revised payments, whose accounts may be idle in it."""
        least, revised = self._hub_counterparties, scored.revisions
        hubs = hubs_among(*counterparties_in(context), least)
        if len(revised := revised.filter(revised["alert"])):
            keys = np.append(hash_ids(revised["src"]), hash_ids(revised["dst"]))
            counts = stored_counterparties(self.history.components, keys)
            hubs = hubs_among(keys, counts, least) | hubs
        return hubs

    def _likely_pairs(self, scored: ScoredWindow) -> Keys:
        if not (scored.suspects and len(scored.alerts)):
            return np.empty((0, 2), np.uint64)
        return scored.suspects.graph.likely_pairs(self._hub_counterparties)

    def _state_names(self, served: ServedModel) -> Collection[str]:
        return self.scorer.feature_set(served.model.feature_set).state_names

    def _drop_challenger_without_state(self) -> ModelFailure | None:
        """Drop the challenger if history has just dropped a component that it reads."""
        challenger = self.challenger
        for name, error in self.history.dropped.items():
            if challenger and name in self._state_names(challenger):
                self.challenger = None
                return ModelFailure(challenger.model.version, f"updating the state {name!r}", error)
        return None

    def _summarise(
        self, window: Window, step: HistoryStep, scores: pa.Table, alerts: int, watch: Stopwatch
    ) -> WindowSummary:
        """Summarise a window as it came, repeats included. With no champion, `model` is empty."""
        champion, context, start = self.champion, step.context, self._spec.start(window.index)
        partition, offset = (columns.array(window.edges, name) for name in ("partition", "offset"))
        by_partition = {int(n): offset[partition == n] for n in np.unique(partition)}
        return WindowSummary(
            window=window.index,
            shard=self.shard,
            start=self._axis.format_one(start),
            end=self._axis.format_one(start + self._spec.length),
            edges=len(context.window.edges),
            nodes=len(context.graph.keys),
            labels=len(window.labels),
            parts=count_parts(context, self.scorer.max_edges),
            late=int(columns.array(context.window.edges, "late").sum()),
            duplicates=step.duplicates,
            conflicts=len(step.conflicts),
            scores=len(scores),
            alerts=alerts,
            in_sample=self._is_in_sample(window.index, scores),
            model=champion.model.version if champion else "",
            offsets={n: (int(each.min()), int(each.max())) for n, each in by_partition.items()},
            filters=filters_in(champion.state) if champion else [],
            timings_ms=watch.laps_ms,
        )

    def _is_in_sample(self, window: int, scores: pa.Table) -> bool:
        """Whether the champion has seen the whole window."""
        if len(scores):
            return bool(columns.array(scores, "in_sample").all())
        return bool(
            self.champion and self.champion.model.metadata.was_fitted_on(window, self.shard)
        )
