"""Recomputes archived windows from their inputs and their models, and names those that differ."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from heapq import merge
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...models.core import ModelError, choose_device
from ...streams.errors import ConfigError, ModelUnavailableError, RegistryError, StorageError
from ...streams.records import columns
from ...streams.windowing import FOREVER, split_by_window
from ..archive import Archive, Commit, involves, open_runs, require_same_stream
from ..checkpoints import ArchiveReplay, first_unscored, load_model_state
from ..config import Config
from ..engine import (
    ACCOUNT_SCORES,
    ALERTS,
    NO_RULES,
    REVISIONS,
    SCORES,
    SUSPECTS,
    Model,
    ServedModel,
    WindowScorer,
    raised_in,
)
from ..erasure import ErasureStore
from ..policies import PolicyStore
from ..state import WindowContext
from ..state.storage import Folder
from .verify_suspects import MismatchError, SuspectLog, compare_revisions

TOLERANCE = 1e-5
TOLERANCE_WITH_A_GPU = 1e-4  # cards differ in the order in which their matrix products add
_EXACT_COLUMNS = [name for name in SCORES.names if name not in ("score", "alert")]

_Sides = Iterator[tuple[int, str, Any]]  # a window, what is known of it, and where that is


@dataclass(frozen=True, slots=True)
class Difference:
    """A window that does not come out as it was archived."""

    shard: int
    window: int
    cause: str


@dataclass(slots=True)
class VerifyReport:
    """How many windows and scores were recomputed, and which windows differ.

    Attributes:
        first_stage_only: The windows whose second stage could not be repeated, since retention has
            removed suspects that it read.
    """

    windows: int = 0
    scores: int = 0
    largest_difference: float = 0.0
    first_stage_only: int = 0
    differences: list[Difference] = field(default_factory=list)


@dataclass(frozen=True)
class _CommitOutputs:
    """A commit's scores, alerts and model states by window, each read only when it is needed."""

    archive: Archive
    commit: Commit

    @cached_property
    def scores(self) -> dict[int, pa.Table]:
        return dict(split_by_window(self.archive.rows(self.commit, "scores")))

    def alerts_in(self, window: int) -> pa.Table:
        """A window's archived alerts, without their reasons, which are not recomputed."""
        return self._alerts.get(window, ALERTS.empty_table()).drop_columns("reasons")

    @cached_property
    def _alerts(self) -> dict[int, pa.Table]:
        rows = self.archive.rows(self.commit, "alerts")
        return dict(split_by_window(rows, raised_in(rows)))

    @cached_property
    def revisions(self) -> dict[int, pa.Table]:
        rows = self.archive.rows(self.commit, "revisions")
        return dict(split_by_window(rows, rows["revised_in"]))

    @cached_property
    def suspects(self) -> dict[int, pa.Table]:
        rows = self.archive.rows(self.commit, "suspects")
        return dict(split_by_window(rows, rows["changed_in"]))

    @cached_property
    def account_scores(self) -> dict[int, pa.Table]:
        return dict(split_by_window(self.archive.rows(self.commit, "account_scores")))

    @cached_property
    def collected(self) -> list[int]:
        """The windows that closed with no model, and that the rules alone decided."""
        return columns.array(self.archive.rows(self.commit, "collected"), "window").tolist()

    @cached_property
    def states(self) -> dict[int, bytes]:
        rows = self.archive.rows(self.commit, "model_states").to_pylist()
        return {row["window"]: row["state"] for row in rows}


class Verifier:
    """Checks shards one after another, and sums up what it finds in `report`.

    Args:
        config: The stream's settings.
        load: Gets a model by its version.
    """

    def __init__(self, config: Config, load: Callable[[str], Model]) -> None:
        self.report = VerifyReport()
        self._config, self._load = config, lru_cache(maxsize=2)(load)
        self._pseudonyms: list[str] = []
        self._device = choose_device(config.runtime.device)

    def check(self, archive: Archive, windows: range) -> Iterator[tuple[int, int]]:
        """Check one shard's `windows`, yielding (commits done, commits in all) after each."""
        if (last := archive.last()) is None:
            return
        require_same_stream(last, self._config)
        erasures = ErasureStore(archive.store)
        if erasures.pending():
            raise ConfigError("An erasure is not finished. Wait, or run `deftstream forget --yes`.")
        self._pseudonyms = erasures.pseudonyms()
        if last.snapshot:  # of which a restart reads only what it needs
            folder = Folder(self._config.history_config.folder)
            open_runs(archive.store, last.snapshot.all_files, folder, check=True)
        stop = windows.stop
        scored_until = FOREVER if last.unscored_from is None else first_unscored(archive, last)
        replay = ArchiveReplay(archive, self._config, last, range(windows.start, stop))
        start = max(windows.start, replay.snapshot.first_open) if replay.snapshot else windows.start
        scorer = WindowScorer(self._config, archive.shard)

        # Scores are in the commit of their inputs or, if those were collected, in a later one.
        def outputs(windows_of: Callable[[_CommitOutputs], Iterable[int]], side: str) -> _Sides:
            for commit in archive.commits(last, replay.first_commit):
                each = _CommitOutputs(archive, commit)
                yield from ((window, side, each) for window in windows_of(each) if window >= start)

        sides = merge(
            ((context.window.index, "inputs", context) for context in replay.contexts()),
            outputs(lambda each: each.collected if each.commit.policy != NO_RULES else (), "ruled"),
            outputs(lambda each: each.states, "scored"),
            outputs(lambda each: each.suspects, "logged"),
            key=_first,
        )
        policies = lru_cache(maxsize=2)(PolicyStore(archive.store, self._config).load)
        suspects = SuspectLog(archive, last)
        for window, group in groupby(sides, key=_first):
            if window >= stop:
                return
            found: dict[str, Any] = {side: each for _, side, each in group}
            context, ruled, stored = map(found.get, ("inputs", "ruled", "scored"))
            try:
                alerted = None
                if context and ruled:
                    scorer.policy = policies(ruled.commit.policy)
                    alerted = _check_rules(scorer, context, ruled, self._forgotten(context))
                    self.report.windows += window >= scored_until
                if window < scored_until and (context or stored):
                    scorer.policy = policies(stored.commit.policy if stored else NO_RULES)
                    self._check(scorer, context, stored, alerted, suspects)
                elif logged := found.get("logged"):  # it held only labels
                    suspects.end(logged.suspects[window], None, ACCOUNT_SCORES.empty_table())
            except (MismatchError, ConfigError, ModelError, StorageError) as error:
                # One model's lost files concern its own windows, and an outage of MLflow all.
                if isinstance(error, RegistryError) and not isinstance(
                    error, ModelUnavailableError
                ):
                    raise
                self.report.differences.append(Difference(archive.shard, window, str(error)))
                suspects = SuspectLog(archive, last)  # the log may not have been followed
            if stored:
                yield stored.commit.sequence - last.start, last.sequence - last.start + 1

    def _check(
        self,
        scorer: WindowScorer,
        context: WindowContext | None,
        stored: _CommitOutputs | None,
        alerted: pa.Array | None,
        suspects: SuspectLog,
    ) -> None:
        if context is None:
            raise MismatchError("It has scores, but its inputs are gone.")
        self.report.windows += 1
        window = context.window.index
        if not stored or not (scoring := stored.commit.scoring) or window not in stored.scores:
            raise MismatchError("It has inputs, but its scores or its model's state are gone.")
        if (model := self._load(scoring.model)).digest != scoring.digest:
            raise MismatchError(
                f"The registry's version {scoring.model} is not the one that scored it."
            )

        scorer.max_edges = scoring.max_edges
        scorer.rules_alert_in_sample = bool(scoring.rules_alert_in_sample)
        state = load_model_state(stored.states[window], "Its state")
        on_cpus = scoring.device == self._device.type == "cpu"
        tolerance = TOLERANCE if on_cpus else TOLERANCE_WITH_A_GPU
        log = stored.suspects.get(window, SUSPECTS.empty_table())
        before = suspects.begin(context, scoring.suspect_limits, log, tolerance)
        repeated = model if suspects.is_whole else replace(model, second_stage=None)
        served = ServedModel(repeated, scoring.alerts, state)
        [recomputed] = scorer.score(context, [served], alerted=alerted, suspects=before)
        ours, archived = recomputed.scores, stored.scores[window]
        alerts, flagged = stored.alerts_in(window), archived.filter(archived["alert"])
        if forgotten := self._forgotten(context):
            ours, archived = _as_before_erasure(ours, archived, forgotten)
        self._compare(ours, archived, tolerance)
        revisions = stored.revisions.get(window, REVISIONS.empty_table())
        if suspects.is_whole:
            compare_revisions(recomputed.revisions, revisions, tolerance)
        elif model.second_stage:
            self.report.first_stage_only += 1
        revised = revisions.filter(revisions["alert"]).select(SCORES.names)
        if alerts.select(SCORES.names) != pa.concat_tables([flagged, revised]):
            raise MismatchError("Its alerts are not those of its scores.")
        alerts, ours = (_without(each, forgotten) for each in (alerts, recomputed.alerts))
        if alerts["id"] == ours["id"] and alerts["rules"] != ours["rules"]:
            raise MismatchError("Its alerts name other rules than those that fire.")
        suspects.end(log, context, stored.account_scores.get(window, ACCOUNT_SCORES.empty_table()))

    def _forgotten(self, context: WindowContext) -> list[str]:
        """The pseudonyms in a window or, in one whose edges are scored, the edges that have one."""
        if not self._pseudonyms:
            return []
        if context.task == "node":
            return list(set(self._pseudonyms).intersection(context.node_rows()["id"].to_pylist()))
        edges: Any = context.window.edges
        return edges.filter(involves(edges, self._pseudonyms))["id"].to_pylist()

    def _compare(self, ours: pa.Table, archived: pa.Table, tolerance: float) -> None:
        if len(ours) != len(archived):
            raise MismatchError(f"It has {len(archived):,} scores, and should have {len(ours):,}.")
        if other := [name for name in _EXACT_COLUMNS if ours[name] != archived[name]]:
            raise MismatchError(f"Its scores differ in {', '.join(other)}.")
        scores = columns.array(archived, "score")
        apart = np.nan_to_num(np.abs(columns.array(ours, "score") - scores), nan=1)
        self.report.scores += len(ours)
        self.report.largest_difference = max(self.report.largest_difference, float(apart.max()))

        flipped = columns.array(ours, "alert") != columns.array(archived, "alert")
        borderline = np.abs(scores - columns.array(archived, "threshold")) <= tolerance
        wrong = (apart > tolerance) | (flipped & ~borderline)
        if wrong.any():
            first = int(wrong.argmax())
            was, now = (each.slice(first, 1).to_pylist()[0] for each in (archived, ours))
            raise MismatchError(
                f"{wrong.sum():,} of its {len(ours):,} scores differ. The first, {was['id']!r}, is "
                f"archived as {_format(was)}, and comes out as {_format(now)}."
            )


def _check_rules(
    scorer: WindowScorer, context: WindowContext, stored: _CommitOutputs, forgotten: list[str]
) -> pa.Array:
    """Check the alerts that the rules raised while there was no model, and return their ids."""
    alerts = stored.alerts_in(context.window.index)
    ours = scorer.apply_rules(context).alerts.drop_columns("reasons")
    if _without(alerts, forgotten) != _without(ours, forgotten):
        raise MismatchError("Its alerts from before the first model are not those of its rules.")
    return alerts["id"].combine_chunks()


def _without(rows: pa.Table, ids: list[str]) -> pa.Table:
    return rows.filter(~pc.field("id").isin(ids)) if ids else rows


def _as_before_erasure(
    ours: pa.Table, archived: pa.Table, forgotten: list[str]
) -> tuple[pa.Table, pa.Table]:
    """Both sides in one order, with the archive's word for what only the real ids could tell.

    That is whether a rule named an account, and whether a model, which knows its rows by their
    accounts' keys, was fitted on a row. Every score is still recomputed.
    """
    ours, archived = ours.sort_by("id"), archived.sort_by("id")
    if len(ours) == len(archived):
        is_forgotten = pc.is_in(ours["id"], pa.array(forgotten))
        unknowable = pc.or_(is_forgotten, pc.not_equal(ours["in_sample"], archived["in_sample"]))
        for name in ("alert", "in_sample"):
            taken = pc.if_else(unknowable, archived[name], ours[name])
            ours = ours.set_column(ours.column_names.index(name), name, taken)
    return ours, archived


def _first(pair: tuple[int, str, Any]) -> int:
    return pair[0]


def _format(record: dict[str, float]) -> str:
    return f"{record['score']:.6f}" + (" (an alert)" if record["alert"] else "")
