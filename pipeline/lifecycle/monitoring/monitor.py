"""Monitors one shard of the archive, window by window, and raises drift alarms."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, takewhile

import numpy as np
import pyarrow as pa

from ....streams.records import columns
from ....streams.windowing import FOREVER, NEVER, split_by_window
from ...archive import Alarm, Archive, ArchiveEdgeFinder, Commit, expired_labels
from ...config import Config
from ...labels import LABEL, GroundTruth, Maturity, max_lead_windows, presumes_licit, truth_records
from .drift import HISTORY_DAYS, ScoreDriftDetector, max_alert_rate, quality_drop
from .labelled_scores import LabelledScores, WindowScores, scored_windows

_MIN_LABELS_OF_A_CLASS = 20


@dataclass(frozen=True, slots=True)
class WindowReport:
    """What the monitor found when a window closed.

    Attributes:
        labels: How many labels arrived in the window.
        alarms: The window's alarms, which repeat while their cause lasts. The scheduler applies
            `drift.quiet`.
    """

    shard: int
    window: int
    labels: int
    alarms: list[Alarm]


class Monitor:
    """Follows one shard's commits, and tests each window for drift.

    It stores nothing: a new monitor reads back far enough to give the same reports. In memory it
    holds the recent mature windows, the labels that they need, and every label on an account.

    Args:
        archive: The shard.
        config: The stream's settings, `as_labels_show` them.
        validation_pr_auc: Gives a model version's PR-AUC in validation, if it is known.
        since: The first window to report on.
    """

    def __init__(
        self,
        archive: Archive,
        config: Config,
        validation_pr_auc: Callable[[str], float | None],
        since: int,
    ) -> None:
        self._archive, self._config, self._since = archive, config, since
        self._validation_pr_auc = validation_pr_auc
        self._periods, self._maturity = config.periods, Maturity.of(config)
        self._detector = ScoreDriftDetector(config, self._max_alert_rate)
        self._span = self._maturity.windows + self._periods.recent  # how far back labels matter
        self._edges = ArchiveEdgeFinder(archive)
        self._truth = GroundTruth(config, [], self._edges, self._maturity)
        self._last: Commit | None = None
        self._last_quality_check = NEVER  # counts periods of `Periods.recheck` windows
        # Scores wait on disk until they mature. Only the oldest commit's are held in memory.
        self._immature_commits: deque[Commit] = deque()
        self._immature: deque[WindowScores] = deque()
        self._mature: deque[WindowScores] = deque(maxlen=self._periods.recent)

    def catch_up(self) -> Iterator[WindowReport]:
        """Report on each window that has been committed since the last call."""
        archive = self._archive
        for commit in self._new_commits():
            self._edges.last = commit
            scored = {each.window: each for each in scored_windows(archive, commit)}
            labels = dict(split_by_window(archive.rows(commit, "labels")))
            summaries = (archive.rows(commit, table) for table in ("windows", "collected"))
            windows = {
                window for rows in summaries for window in columns.array(rows, "window").tolist()
            }
            if scored:
                self._immature_commits.append(commit)
            for window in sorted(windows | labels.keys()):
                report = self._step(window, scored.get(window), labels.get(window))
                if window >= self._since:
                    self._since = window + 1
                    yield report
            self._last = commit

    def _new_commits(self) -> Iterator[Commit]:
        archive = self._archive
        if self._last and archive.commit(
            self._last.sequence
        ):  # else retention has removed the next commit
            while commit := archive.commit(self._last.sequence + 1):
                yield commit
        elif last := archive.last():
            back = self._span + HISTORY_DAYS * self._periods.day
            back += max_lead_windows(self._config.history_config)
            if self._config.task == "node":  # an account's label holds however old it is
                back = FOREVER // 2
            self._immature_commits.clear()
            self._truth.log.add(expired_labels(archive, last, self._config))
            yield from archive.commits_from(last, self._since - back)

    def _step(
        self, window: int, scored: WindowScores | None, labels: pa.Table | None
    ) -> WindowReport:
        self._truth.now = window + 1
        self._truth.forget_before(window - self._span - 1)
        records = truth_records(labels, self._config.task) if labels else np.empty(0, LABEL)
        self._truth.log.add(records)
        while self._immature or self._immature_commits:
            self._immature = self._immature or deque(
                scored_windows(self._archive, self._immature_commits.popleft())
            )
            if not self._maturity.is_mature(self._immature[0].window, window + 1):
                break
            self._mature.append(self._immature.popleft())

        alarms = self._alarms(scored) if scored and self._config.drift.alarms else []
        return WindowReport(self._archive.shard, window, len(records), alarms)

    def _alarms(self, scored: WindowScores) -> list[Alarm]:
        shard, window, model = self._archive.shard, scored.window, scored.model
        changes = self._detector.add(scored)
        alarms = [Alarm(shard, window, model, signal, detail) for signal, detail in changes.items()]
        if (check := window // self._periods.recheck) != self._last_quality_check:
            self._last_quality_check = check
            if window >= self._since and (detail := self._quality_drop(model)):
                alarms.append(Alarm(shard, window, model, "pr_auc", detail))
        return alarms

    def _quality_drop(self, model: str) -> str | None:
        if not (expected := self._validation_pr_auc(model)):
            return None
        windows = list(takewhile(lambda each: each.model == model, self._newest_mature()))
        # PR-AUC follows the daily rhythm too, so a part of a day says nothing.
        if not windows or windows[0].window - windows[-1].window + 1 < self._periods.day:
            return None
        rows = self._fewest_with_enough_labels(windows)
        return quality_drop(rows, expected, self._config) if _is_enough([rows]) else None

    def _max_alert_rate(self, usual: float) -> float:
        """The limit that the gate would set, by the latest mature labels."""
        windows, config = list(self._newest_mature()), self._config
        rows = self._fewest_with_enough_labels(windows) if windows else None
        if rows and presumes_licit([rows.census], config, {}):
            rows = rows.presumed_licit()
        return max_alert_rate(rows, usual, config)

    def _newest_mature(self) -> Iterator[WindowScores]:
        """The recent mature windows, the newest first."""
        oldest = self._truth.now - self._span - 1
        return takewhile(lambda each: each.window >= oldest, reversed(self._mature))

    def _fewest_with_enough_labels(self, newest_first: list[WindowScores]) -> LabelledScores:
        """The fewest of the newest whole days that hold enough labels, or else all of them."""
        newest, parts = newest_first[0].window, []
        for _, day in groupby(newest_first, lambda w: (newest - w.window) // self._periods.day):
            parts.append(LabelledScores.look_up(list(day), self._truth))
            if _is_enough(parts):
                break
        return LabelledScores.pool(parts)


def _is_enough(parts: list[LabelledScores]) -> bool:
    illicit, licit = sum(each.illicit for each in parts), sum(each.licit for each in parts)
    return min(illicit, licit) >= _MIN_LABELS_OF_A_CLASS
