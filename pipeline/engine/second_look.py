"""One model's look at the suspect graph at a close, with its revisions and their reasons."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core import State
from ..config import Config
from ..features import duration, probability
from ..state import Positions, WindowContext
from ..suspects import STRONG, Evidence, Look, look
from .holds import confirmed_at_close, reasons_to_hold
from .model import Model
from .reasons import ALWAYS_EXPLAINED, AlertReasons
from .suspects import Suspects
from .tables import ALERTS, REASONS, REVISIONS

_STRONG_IN_WORDS = f"with a first score of {STRONG} or more"
_TELLING_RISE = 1.5  # the factor by which suspicion must raise a score's odds to be a reason for it


class Findings(NamedTuple):
    """What a close leaves of the suspect graph, and its new rows for the archive."""

    suspects: Suspects
    log: pa.Table
    revisions: pa.Table = REVISIONS.empty_table()
    alerts: pa.Table = ALERTS.empty_table()


def take_labels(suspects: Suspects, context: WindowContext, config: Config, shard: int) -> Findings:
    """Take in a window that has no payments."""
    graph = replace(suspects.graph, window=context.window.index)
    graph, changed = graph.labelled(Evidence.of(context), config.history_config.label_horizon)
    suspects = replace(suspects, graph=graph)
    return Findings(suspects, suspects.rows(changed, shard))


class SecondLook:
    """One model's look at the suspect graph, as a window or one part of it closes.

    Args:
        first: The first score of each of the context's payments.
        state: The model's state before the window.
        revises: Whether earlier payments are to be looked at again.

    Attributes:
        scores: The score of each of the context's payments.
        state: The second stage's part of the model's next state.
    """

    def __init__(
        self,
        suspects: Suspects,
        context: WindowContext,
        first: NDArray[np.float64],
        model: Model,
        state: State,
        config: Config,
        *,
        revises: bool,
    ) -> None:
        self._model, self._config = model, config
        admitted = suspects.admit(context, first, np.logical_or(*confirmed_at_close(context).T))
        self._rows = rows = admitted.rows
        evidence = Evidence.of(context, rows).of_suspects(np.arange(len(rows)), admitted.first)
        evidence.payments["score"] = admitted.scores

        reviser = model.reviser
        over, is_revised = (reviser.stage.over, reviser.stage.later.slope) if reviser else (0, 0)
        history = config.history_config
        seen = look(suspects.graph, evidence, history, over, revises=revises and bool(is_revised))
        seen = seen.corrected(reviser, state) if reviser else seen
        self._look: Look = seen.held() if revises else seen
        self._suspects = suspects.followed_by(self._look.graph, context.edge_rows().take(rows))
        self.scores, self.state = first.copy(), self._look.state
        self.scores[rows] = self._look.graph.records["score"][self._look.own]

    def add_reasons(self, alerts: Positions, reasons: list[AlertReasons]) -> None:
        """Add to the reasons of some of the context's payments, where suspicion raised them."""
        records, own = self._look.graph.records, self._look.own
        first, score = records["first"][own], records["score"][own]
        threshold = self._model.detector.threshold
        raised = score * (1 - first) > _TELLING_RISE * first * (1 - score)
        raised = (raised | (first < threshold)) & (score >= threshold)
        # In a flood only the highest alerts have reasons, and suspicion must not undo that limit.
        if len(alerts) > ALWAYS_EXPLAINED:
            raised &= np.isin(self._rows, alerts[list(map(bool, reasons))])
        _, alert, n = np.intersect1d(alerts, self._rows[raised], True, return_indices=True)
        found = zip(alert, first[raised][n], self._around(own[raised][n]), strict=True)
        for position, before, around in found:
            its = reasons[position]
            both = around + its if before < threshold else its[:-1] + around + its[-1:]
            reasons[position] = both[: self._config.reasons.per_alert]

    def conclude(self, is_open: NDArray[np.bool_], shard: int, *, with_reasons: bool) -> Findings:
        """Finish the look, once the context's payments have been decided on.

        Args:
            is_open: Which of those payments a later revision may raise an alert on.
        """
        seen = self._look
        graph = seen.graph.changed(seen.own, may_alert=is_open[self._rows])
        suspects = replace(self._suspects, graph=graph)
        changed = np.unique(np.concatenate([seen.relabelled, seen.revised, seen.own]))
        log = suspects.rows(changed, shard)
        if not len(seen.revised):
            return Findings(suspects, log)

        rows = log.take(np.searchsorted(changed, seen.revised))
        in_sample = np.isin(rows["window"], self._fitted(rows, shard))
        raised = seen.alerts & ~in_sample
        fields: dict[str, Any] = {name: rows[name] for name in rows.column_names}
        constants = {"kind": "edge", "model": self._model.version, "action": "review"}
        reviser = self._model.reviser
        threshold = reviser.later_threshold if reviser else self._model.detector.threshold
        constants |= {"threshold": threshold, "revised_in": graph.window}
        fields |= {name: pa.repeat(value, len(rows)) for name, value in constants.items()}
        fields |= {"alert": raised, "previous": seen.previous, "in_sample": in_sample}
        revisions = pa.table(fields)
        reasons: list[AlertReasons] = [[]] * int(raised.sum())
        if with_reasons:
            reasons = self._what_changed(seen.revised[raised], seen.previous[raised])
        raised_rows = revisions.filter(raised).append_column("reasons", pa.array(reasons, REASONS))
        no_rules = pa.array([[]] * len(reasons), ALERTS.field("rules").type)
        return Findings(
            suspects,
            log,
            revisions.select(REVISIONS.names).cast(REVISIONS),
            raised_rows.append_column("rules", no_rules).select(ALERTS.names).cast(ALERTS),
        )

    def _fitted(self, rows: pa.Table, shard: int) -> list[int]:
        """Those of some rows' windows that the model was trained or validated on."""
        windows = np.unique(rows["window"]).tolist()
        return [each for each in windows if self._model.metadata.was_fitted_on(each, shard)]

    def _what_changed(
        self, suspects: Positions, previous: NDArray[np.float64]
    ) -> list[AlertReasons]:
        graph, axis, reasons = self._look.graph, self._config.axis, []
        records = graph.records.take(suspects)
        ages = (graph.window - records["window"]) * self._config.spec.length / axis.second
        found = zip(previous, records, ages, self._around(suspects), strict=True)
        for before, now, age, around in found:
            own = reasons_to_hold(now["src_label"] == 1, now["dst_label"] == 1)
            if now["score"] != before:
                text = (
                    f"Its score went from {probability(before)} to {probability(now['score'])}, "
                    f"{duration(age, stepped=axis.stepped)} after its window closed"
                )
                around = [("revised", text), *around]
            reasons.append(own + around[: self._config.reasons.per_alert])
        return reasons

    def _around(self, suspects: Positions) -> list[AlertReasons]:
        """For each of some suspects, the other suspects of its payer and of its payee, in words."""
        seen, reasons = self._look, [[] for _ in suspects]
        if not (seen.index and len(suspects)):
            return reasons
        graph, ends = seen.graph, seen.index.ends[:, suspects]
        strong, confirmed = graph.suspicion >= STRONG, graph.labels == 1
        kinds = (confirmed, strong & ~confirmed, strong & seen.news, graph.suspicion > 0)
        counts = np.stack([seen.index.touched_by(each)[ends] - each[suspects] for each in kinds])
        counts[:, 1, ends[0] == ends[1]] = 0
        for own, by_end in zip(reasons, counts.T.tolist(), strict=True):
            named = zip((("src", "payer"), ("dst", "payee")), by_end, strict=True)
            for (role, party), found in sorted(named, key=lambda each: -sum(each[1][:2])):
                if found[-1]:
                    own.append((f"{role}.suspects", _in_words(party, *found)))
        return reasons


def _in_words(party: str, confirmed: int, strong: int, new: int, every: int) -> str:
    kinds = {"confirmed as fraud": confirmed, _STRONG_IN_WORDS: strong}
    parts = [f"{count:,} {kind}" for kind, count in kinds.items() if count]
    text = f"The {party} has {every:,} other recent suspect payment{'s' * (every != 1)}"
    text += f": {' and '.join(parts)}" if parts else ""
    return text + (f", of which {new:,} just came to light" if new else "")
