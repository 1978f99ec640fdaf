"""Follows one shard's commits, window by window. Only labels on accounts are kept for ever."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ....streams.records import columns
from ....streams.windowing.spec import NEVER
from ....streams.windowing.windower import split_by_window
from ...archive.archive import Archive
from ...archive.commit import Commit
from ...archive.edge_finder import ArchiveEdgeFinder
from ...archive.metadata_store import Alarm
from ...archive.reading import expired_labels
from ...config.config import Config
from ...labels.edge_labels import max_lead_windows
from ...labels.ground_truth import GroundTruth
from ...labels.maturity import Maturity
from ...labels.precedence import LABEL, label_records
from .drift import REFERENCE_BLOCKS, ScoreWatch, quality_drop
from .labelled_scores import LabelledScores, WindowScores, scored_windows

_MATURE_WINDOWS = 30  # how far back to look for enough labels
_LEAST_OF_A_CLASS = 20


@dataclass(frozen=True, slots=True)
class Tick:
    """A window has closed, with so many labels in it. `alarms` repeat while their cause lasts."""

    shard: int
    window: int
    labels: int
    alarms: list[Alarm]


class Monitor:
    """`expected` gives a model version's validation PR-AUC, if it is known.

    It stores nothing: a new one reads back far enough to say the same from the window `since` on.
    """

    def __init__(
        self, archive: Archive, config: Config, expected: Callable[[str], float | None], since: int
    ) -> None:
        self.last: Commit | None = None
        self._archive, self._config, self._expected, self._since = archive, config, expected, since
        self._maturity, self._watch = Maturity.of(config), ScoreWatch(config.drift)
        self._span = self._maturity.windows + _MATURE_WINDOWS
        self._edges = ArchiveEdgeFinder(archive)
        self._truth = GroundTruth(config, [], self._edges, self._maturity)
        self._young: deque[Commit] = deque()  # their scores are read again once they are mature
        self._ripening: deque[WindowScores] = deque()
        self._mature: deque[WindowScores] = deque(maxlen=_MATURE_WINDOWS)

    def catch_up(self) -> Iterator[Tick]:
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
                self._young.append(commit)
            for window in sorted(windows | labels.keys()):
                tick = self._step(window, scored.get(window), labels.get(window))
                if window >= self._since:
                    self._since = window + 1
                    yield tick
            self.last = commit

    def _new_commits(self) -> Iterator[Commit]:
        archive = self._archive
        if self.last and archive.commit(self.last.sequence):  # else retention has overtaken us
            while commit := archive.commit(self.last.sequence + 1):
                yield commit
        elif last := archive.last():
            back = self._span + REFERENCE_BLOCKS + max_lead_windows(self._config.history_config)
            if self._config.task == "node":  # an account's label holds however old it is
                back = -NEVER // 2
            self._young.clear()
            self._truth.log.add(expired_labels(archive, last, self._config.task))
            yield from archive.commits_from(last, self._since - back)

    def _step(self, window: int, scored: WindowScores | None, labels: pa.Table | None) -> Tick:
        self._truth.now = window + 1
        self._truth.forget_before(window - self._span - 1)
        records = label_records(labels, self._config.task) if labels else np.empty(0, LABEL)
        self._truth.log.add(records)
        while self._ripening or self._young:
            self._ripening = self._ripening or deque(
                scored_windows(self._archive, self._young.popleft())
            )
            if not self._maturity.is_mature(self._ripening[0].window, window + 1):
                break
            self._mature.append(self._ripening.popleft())

        alarms, shard = [], self._archive.shard
        if scored and self._config.drift.alarms:
            alarms += [
                Alarm(shard, window, scored.model, *it) for it in self._watch.add(scored).items()
            ]
            if window >= self._since and (drop := self._drop(scored.model, window + 1)):
                alarms.append(Alarm(shard, window, scored.model, "pr_auc", drop))
        return Tick(shard, window, len(records), alarms)

    def _drop(self, model: str, now: int) -> str | None:
        """Judge the fewest of the model's latest mature windows that hold enough labels."""
        parts, illicit, licit = [], 0, 0
        for each in reversed(self._mature):
            if each.model != model or each.window < now - self._span - 1:
                break
            parts.append(rows := self.judge(each))
            illicit, licit = illicit + rows.illicit, licit + rows.licit
            if min(illicit, licit) >= _LEAST_OF_A_CLASS:
                expected = self._expected(model)
                return (
                    quality_drop(LabelledScores.pool(parts), expected, self._config.drift)
                    if expected
                    else None
                )
        return None

    def judge(self, scored: WindowScores) -> LabelledScores:
        labels = self._truth.targets(scored.subjects)
        return LabelledScores.of(labels, scored.scores, scored.threshold)
