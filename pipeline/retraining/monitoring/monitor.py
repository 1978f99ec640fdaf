"""Follows one shard's commits, window by window. Only labels on accounts are kept for ever."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....models.core.snapshot import UNLABELLED
from ....streams.records import columns
from ....streams.windowing.spec import NEVER
from ....streams.windowing.windower import split_by_window
from ...archive.archive import Archive
from ...archive.commit import Commit
from ...archive.metadata_store import Alarm
from ...archive.reading import labelled_long_ago
from ...config.config import Config
from ...labels.maturity import Maturity
from ...labels.precedence import revise
from ...state.label_changes import LABEL_FIELDS
from ...state.record_table import RecordTable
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
        # A node's label holds however old it is.
        lifetime = self._span + 1 if config.task == "edge" else -NEVER // 2
        self._labels = RecordTable(lifetime, applied=np.int64(-NEVER), **LABEL_FIELDS)
        self._young: deque[Commit] = deque()  # their scores are read again once they are mature
        self._ripening: deque[WindowScores] = deque()
        self._mature: deque[WindowScores] = deque(maxlen=_MATURE_WINDOWS)

    def catch_up(self) -> Iterator[Tick]:
        archive = self._archive
        for commit in self._new_commits():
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
            back = self._span + REFERENCE_BLOCKS if self._config.task == "edge" else -NEVER // 2
            self._young.clear()
            if self._config.task == "node":
                records = self._labels.get(labelled_long_ago(archive, last))
                records["seen"], records["applied"] = last.progress.first_open, NEVER
                self._labels.put(records)
            yield from archive.commits_from(last, self._since - back)

    def _step(self, window: int, scored: WindowScores | None, labels: pa.Table | None) -> Tick:
        self._labels.advance(window)
        if labels is not None:
            labels = labels.filter(pc.field("kind") == self._config.task)
            records = revise(self._labels, labels).records
            records["seen"], records["applied"] = window, np.minimum(records["applied"], window)
            self._labels.put(records)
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
        return Tick(shard, window, 0 if labels is None else len(labels), alarms)

    def _drop(self, model: str, now: int) -> str | None:
        """Judge the fewest of the model's latest mature windows that hold enough labels."""
        parts, illicit, licit = [], 0, 0
        for each in reversed(self._mature):
            if each.model != model or each.window < now - self._span - 1:
                break
            parts.append(rows := self.judge(each, now))
            illicit, licit = illicit + rows.illicit, licit + rows.licit
            if min(illicit, licit) >= _LEAST_OF_A_CLASS:
                expected = self._expected(model)
                return (
                    quality_drop(LabelledScores.pool(parts), expected, self._config.drift)
                    if expected
                    else None
                )
        return None

    def judge(self, scored: WindowScores, now: int) -> LabelledScores:
        records = self._labels.get(scored.keys)
        labels = self._maturity.settle(records["label"], scored.window, now)
        if self._config.task == "node":  # once its label is applied, a node gives it away
            labels[records["applied"] <= scored.window] = UNLABELLED
        return LabelledScores.of(labels, scored.scores, scored.threshold)
