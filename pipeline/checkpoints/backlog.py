"""Scores the *collected* windows: those that closed unscored, before the stream had a model."""

from dataclasses import replace
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.windowing import Window, split_by_window
from ..archive import Archive, Commit, closed_windows
from ..config import Config, HistoryConfig
from ..engine import Engine, History, ServedModel, WindowResult
from .driver import Driver

# Fewer than in a backfill's commit, since these go out in one Kafka transaction.
_WINDOWS_AT_ONCE, _ROWS_AT_ONCE = 50, 200_000


class BacklogScorer:
    """A second engine that starts from the stream's beginning, since it needs history as it was.

    Args:
        live: The shard's own engine, which is given the warm-up samples and the suspect graph.
        settings: Those of the shard's history.
    """

    def __init__(
        self, archive: Archive, config: Config, live: Engine, settings: HistoryConfig
    ) -> None:
        self._archive, self._live, self._next = archive, live, 0
        self._engine = Engine(config, shard=live.shard)
        self._engine.history = History(settings, config.task, live.history.components)
        self._engine.history.label_dates_checked_from = live.history.label_dates_checked_from
        self._engine.scorer, self._engine.samples = live.scorer, live.samples
        self._engine.recent = live.recent
        self._driver = Driver(
            self._step, config, windows_at_once=_WINDOWS_AT_ONCE, rows_at_once=_ROWS_AT_ONCE
        )
        # By window, for the commit in hand: its row of `collected`, and the ids that rules alerted.
        self._collected: dict[int, dict[str, Any]] = {}
        self._alerted: dict[int, pa.Array] = {}

    def score(
        self, last: Commit, first: int, champion: ServedModel
    ) -> tuple[list[WindowResult], int | None]:
        """Score the windows of some commits, from the commit `first` on.

        Returns:
            Their results, and the next commit to score, or None once `last` is done.
        """
        for commit in self._archive.commits(last, self._next):
            self._engine.champion = champion if commit.sequence >= first else None
            self._driver.score(self._open(commit))
            self._next = commit.sequence + 1
            # Each poll meanwhile may add a commit, so the backlog shrinks only if we take several.
            if self._driver.is_commit_due and first + 2 <= commit.sequence < last.sequence:
                return self._driver.take().results, self._next
        return self._driver.take().results, None

    def _open(self, commit: Commit) -> list[Window]:
        """Take a commit in hand, and return its windows. One that held only repeats is empty."""
        collected = self._archive.rows(commit, "collected").to_pylist()
        alerts = self._archive.rows(commit, "alerts").filter(pc.field("model") == "")
        self._collected = {row["window"]: row for row in collected}
        self._alerted = {n: rows["id"].combine_chunks() for n, rows in split_by_window(alerts)}
        windows = {each.index: each for each in closed_windows(self._archive, [commit])}
        return [windows.get(n) or Window.empty(n) for n in sorted(windows | self._collected)]

    def _step(self, window: Window) -> WindowResult | None:
        """Step through a window. It has a result if it was collected, and is scored now."""
        engine, row = self._engine, self._collected.get(window.index)
        engine.suspects = self._live.suspects
        alerted = self._alerted.get(window.index)
        result = engine.step(window, summarise=row is not None, alerted=alerted)
        self._live.suspects = engine.suspects
        if not engine.champion:
            return None
        if not (row and result.summary):  # it held only labels
            return result if len(result.suspect_log) or len(result.account_scores) else None
        # Repeats are not archived, so only the first summary knows of them.
        summary = msgspec.structs.replace(
            result.summary,
            duplicates=row["duplicates"],
            conflicts=row["conflicts"],
            offsets={partition: tuple(ends) for partition, ends in row["offsets"]},
        )
        return replace(result, summary=summary)
