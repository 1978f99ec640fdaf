"""Scores the *collected* windows: those that closed unscored, before the stream had a model."""

from dataclasses import replace

import msgspec
import pyarrow.compute as pc

from ...streams.windowing import Window, split_by_window
from ..archive import Archive, Commit, closed_windows
from ..config import Config, HistoryConfig
from ..engine import Engine, History, ServedModel, WindowResult

_ROWS_AT_ONCE = 200_000
_WINDOWS_AT_ONCE = 50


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

    def score(
        self, last: Commit, first: int, champion: ServedModel
    ) -> tuple[list[WindowResult], int | None]:
        """Score the windows of some commits, from the commit `first` on.

        Returns:
            Their results, and the next commit to score, or None once `last` is done.
        """
        results: list[WindowResult] = []
        for commit in self._archive.commits(last, self._next):
            unscored = commit.sequence >= first
            self._engine.champion = champion if unscored else None
            stepped, self._next = self._step(commit), commit.sequence + 1
            if unscored:
                results += stepped
            rows = sum(len(each.scores) for each in results)
            enough = rows >= _ROWS_AT_ONCE or len(results) >= _WINDOWS_AT_ONCE
            # Each poll meanwhile may add a commit, so the backlog shrinks only if we take several.
            if enough and first + 2 <= commit.sequence < last.sequence:
                return results, self._next
        return results, None

    def _step(self, commit: Commit) -> list[WindowResult]:
        """Step through a commit's windows, and return the results of those that were collected."""
        windows = {each.index: each for each in closed_windows(self._archive, [commit])}
        collected = {r["window"]: r for r in self._archive.rows(commit, "collected").to_pylist()}
        alerts = self._archive.rows(commit, "alerts").filter(pc.field("model") == "")
        alerted = {index: rows["id"].combine_chunks() for index, rows in split_by_window(alerts)}
        results = []
        for index in sorted(windows | collected):
            window, row = windows.get(index) or Window.empty(index), collected.get(index)
            self._engine.suspects = self._live.suspects
            result = self._engine.step(
                window, summarise=row is not None, alerted=alerted.get(index)
            )
            self._live.suspects = self._engine.suspects
            if row and result.summary:
                # Repeats are not archived, so only the first summary knows of them.
                summary = msgspec.structs.replace(
                    result.summary,
                    duplicates=row["duplicates"],
                    conflicts=row["conflicts"],
                    offsets={partition: tuple(ends) for partition, ends in row["offsets"]},
                )
                results.append(replace(result, summary=summary))
            elif len(result.suspect_log) or len(result.account_scores):  # it held only labels
                results.append(result)
        return results
