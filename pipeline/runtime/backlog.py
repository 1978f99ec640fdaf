"""Scores the windows that were collected before the stream had a model."""

from dataclasses import replace
from typing import Any

import msgspec

from ...streams.records.columns import INPUTS
from ...streams.windowing.windower import WINDOWED, Window
from ..archive.archive import Archive
from ..archive.commit import Commit
from ..archive.reading import closed_windows
from ..scoring.active_models import ServedModel
from ..scoring.engine import Engine, WindowResult

_ROWS_AT_ONCE = 200_000
_WINDOWS_AT_ONCE = 50


class BacklogScorer:
    """It needs history as it was, so it has an engine of its own, which starts from nothing."""

    def __init__(self, archive: Archive, live: Engine) -> None:
        self._archive, self._next = archive, 0
        self._engine = Engine(live.featuriser, live.max_edges, live.shard, None, live.reasoner)
        self._engine.recent = live.recent

    def score(
        self, last: Commit, first: int, serving: ServedModel
    ) -> tuple[list[WindowResult], int | None]:
        """Score some of the commits from `first` on. Return the next, unless `last` is done."""
        outcomes: list[WindowResult] = []
        for commit in self._archive.commits(last, self._next):
            self._engine.serving = serving if commit.sequence >= first else None
            done, self._next = self._step(commit), commit.sequence + 1
            outcomes += done if commit.sequence >= first else []
            rows = sum(len(each.scores) for each in outcomes)
            # Meanwhile each poll may add a commit, so take several.
            enough = rows >= _ROWS_AT_ONCE or len(outcomes) >= _WINDOWS_AT_ONCE
            if enough and first + 2 <= commit.sequence < last.sequence:
                return outcomes, self._next
        return outcomes, None

    def _step(self, commit: Commit) -> list[WindowResult]:
        windows = {each.index: each for each in closed_windows(self._archive, [commit])}
        collected = {r["window"]: r for r in self._archive.rows(commit, "collected").to_pylist()}
        nothing, outcomes = [WINDOWED[kind].empty_table() for kind in INPUTS], []
        for index in sorted(windows | collected):
            window = windows.get(index, Window(index, *nothing))
            outcome = self._engine.step(window)
            if row := collected.get(index):
                # Repeats are not archived, so only the first summary knows of them.
                then: dict[str, Any] = {name: row[name] for name in ("duplicates", "conflicts")}
                then["offsets"] = {partition: tuple(ends) for partition, ends in row["offsets"]}
                summary = self._engine.summarise(window, outcome.context, outcome.scores)
                outcomes.append(replace(outcome, summary=msgspec.structs.replace(summary, **then)))
        return outcomes
