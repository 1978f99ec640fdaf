"""The suspect graph as the engine holds it: with its payments' ids, its records and its reasons.

The table `suspects` logs each suspect as it comes, and again whenever it changes. That log alone
restores the graph.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.core import UNLABELLED, State
from ...streams.records import columns
from ...streams.windowing import NEVER
from ..config import Config, SuspectLimits
from ..features import duration, probability
from ..labels import label_codes
from ..state import Positions, WindowContext, combine, hash_ids, magnitudes, number
from ..suspects import STRONG, SUSPECT, Evidence, Look, SuspectGraph, look
from .model import Model
from .reasons import ALWAYS_EXPLAINED, AlertReasons
from .tables import ALERTS, REASONS, REVISIONS, SUSPECTS

_NAMES = pa.schema(map(SUSPECTS.field, ["id", "src", "dst", "amount", "late"]))
_MOST_CHUNKS = 32  # of a column of names
_STRONG_IN_WORDS = f"with a first score of {STRONG} or more"
_TELLING_RISE = 1.5  # the factor by which suspicion must raise a score's odds to be a reason for it


@dataclass(frozen=True, slots=True)
class Suspects:
    """A suspect graph, and the `names` that its records hold only as hashes.

    Attributes:
        archived: For `verify`, the log's rows of the next window's suspects. Their first scores
            are then used, since on another machine one may round to the other side of a limit.
        is_whole: False if retention has removed some of the log. The `archived` scores then stand.
    """

    graph: SuspectGraph
    names: pa.Table = field(default_factory=_NAMES.empty_table)
    archived: pa.Table | None = None
    is_whole: bool = True

    @classmethod
    def empty(cls, limits: SuspectLimits) -> Self:
        return cls(SuspectGraph(limits))

    def with_log(self, log: pa.Table) -> "Suspects":
        """The graph after some later rows of its log."""
        new = np.zeros(len(log), SUSPECT)
        for own, name in (("key", "id"), ("src", "src"), ("dst", "dst")):
            new[own] = hash_ids(log[name])
        for name in ("time", "window", "score", "may_alert"):
            new[name] = columns.array(log, name)
        new["amount"] = magnitudes(columns.array(log, "amount"))
        new["first"], new["label"] = columns.array(log, "first_score"), label_codes(log)
        new["labelled_in"] = log["labelled_in"].fill_null(pa.scalar(NEVER)).to_numpy()

        records = np.concatenate([self.graph.records, new], dtype=SUSPECT)
        firsts, suspect = number(combine(records["key"].copy(), records["window"].copy()))
        latest = np.zeros(len(firsts), np.int64)
        np.maximum.at(latest, suspect, np.arange(len(suspect)))
        # Retention may have removed a suspect's first row, and so its place in the graph.
        is_placed = np.append(
            np.ones(len(self.graph), bool), pc.equal(log["window"], log["changed_in"])
        )
        latest = latest[is_placed[firsts]][-self.graph.limits.most :]
        names = pa.concat_tables([self.names, log.select(_NAMES.names)]).take(latest)
        return Suspects(replace(self.graph, records=records.take(latest)), names)

    def followed_by(self, graph: SuspectGraph, new: pa.Table) -> "Suspects":
        """These suspects as a later graph has them, to which some edges have been added."""
        names = pa.concat_tables([self.names, new.select(_NAMES.names).cast(_NAMES)])
        names = names.slice(len(names) - len(graph))
        if names["id"].num_chunks > _MOST_CHUNKS:
            names = names.combine_chunks()
        return replace(self, graph=graph, names=names)

    def rows(self, suspects: Positions, shard: int) -> pa.Table:
        """Some suspects as rows of the log."""
        records, names = self.graph.records.take(suspects), self.names.take(suspects)
        rows: dict[str, Any] = {name: names[name] for name in _NAMES.names}
        rows |= {name: records[name] for name in ("time", "window", "score", "may_alert")}
        rows["first_score"] = records["first"]
        rows["label"] = pa.array(records["label"], mask=records["label"] == UNLABELLED)
        rows["labelled_in"] = pa.array(records["labelled_in"], mask=records["labelled_in"] == NEVER)
        rows["shard"] = np.full(len(records), shard)
        rows["changed_in"] = np.full(len(records), self.graph.window)
        return pa.table(rows, SUSPECTS)


class Findings(NamedTuple):
    """What a close leaves of the suspect graph, and its new rows for the archive."""

    suspects: Suspects
    log: pa.Table
    revisions: pa.Table = REVISIONS.empty_table()
    alerts: pa.Table = ALERTS.empty_table()


def take_labels(suspects: Suspects, context: WindowContext, config: Config, shard: int) -> Findings:
    """Take in a window that has no payments."""
    seen = look(suspects.graph, Evidence.of(context), config.history_config, 0, revises=False)
    suspects = suspects.followed_by(seen.graph, context.window.edges)
    return Findings(suspects, suspects.rows(seen.relabelled, shard))


class SecondLook:
    """One model's look at the suspect graph, as a window or one part of it closes.

    Args:
        first: The first score of each of the context's payments.
        state: The model's state before the window.
        revises: Whether earlier payments are to be looked at again.

    Attributes:
        scores: The score of each of the context's payments.
        state: The second stage's part of the model's next state.
        first_error: How far any of those first scores is from its archived one.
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
        archived, edges = suspects.archived, context.window.edges
        if archived is None:
            self._rows = rows = suspects.graph.choose(context.window.index, first)
            own_first = first[rows]
        else:
            found = pc.index_in(edges["id"], archived["id"].combine_chunks())
            self._rows = rows = np.flatnonzero(found.is_valid())
            archived = archived.take(found.drop_null())
            own_first = columns.array(archived, "first_score")
        self.first_error = float(np.abs(own_first - first[rows]).max(initial=0))
        evidence = Evidence.of(context, rows)
        evidence.payments["first"] = evidence.payments["score"] = own_first

        reviser = model.reviser if suspects.is_whole else None
        over = reviser.stage.over if reviser else 0
        revises &= bool(reviser and reviser.stage.later.slope)
        seen = look(suspects.graph, evidence, config.history_config, over, revises=revises)
        self._look: Look = seen.corrected(reviser, state) if reviser else seen
        self._suspects = suspects.followed_by(self._look.graph, edges.take(rows))
        self.scores, self.state = first.copy(), self._look.state
        self.scores[rows] = self._look.graph.records["score"][self._look.own]
        if archived is not None and not suspects.is_whole:
            self.scores[rows] = columns.array(archived, "score")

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
        if not (len(seen.revised) and (reviser := self._model.reviser)):
            return Findings(suspects, log)

        rows = log.take(np.searchsorted(changed, seen.revised))
        in_sample = np.isin(rows["window"], self._fitted(rows, shard))
        raised = seen.alerts & ~in_sample
        fields: dict[str, Any] = {name: rows[name] for name in rows.column_names}
        constants = {"kind": "edge", "model": self._model.version, "action": "review"}
        constants |= {"threshold": reviser.later_threshold, "revised_in": graph.window}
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
        found = zip(previous, records["score"], ages, self._around(suspects), strict=True)
        for before, score, age, around in found:
            text = (
                f"Its score went from {probability(before)} to {probability(score)}, "
                f"{duration(age, stepped=axis.stepped)} after its window closed"
            )
            reasons.append([("revised", text), *around][: self._config.reasons.per_alert])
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
