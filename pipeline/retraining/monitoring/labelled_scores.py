"""Archived scores beside their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from ....models.core.snapshot import UNLABELLED
from ....streams.records import columns
from ....streams.windowing.spec import NEVER
from ....streams.windowing.windower import split_by_window
from ...archive.archive import Archive
from ...archive.commit import Commit
from ...archive.edge_finder import ArchiveEdgeFinder
from ...archive.reading import expired_labels, last_with_open_rows, require_same_stream
from ...config.config import Config
from ...labels.ground_truth import GroundTruth
from ...labels.maturity import Maturity
from ...labels.precedence import label_records
from ...labels.subjects import Subjects


@dataclass(frozen=True, slots=True)
class WindowScores:
    """One model's scores for a window that it was not fitted on."""

    shard: int
    window: int
    model: str
    subjects: Subjects
    scores: NDArray[np.float64]
    threshold: float


@dataclass(frozen=True, slots=True)
class LabelledScores:
    """The labelled rows of one or more windows."""

    labels: NDArray[np.int8]
    scores: NDArray[np.float64]
    alerts: NDArray[np.bool_]

    @classmethod
    def of(
        cls, labels: NDArray[np.int8], scores: NDArray[Any], threshold: float
    ) -> "LabelledScores":
        known = labels != UNLABELLED
        return cls(labels[known], scores[known], scores[known] >= threshold)

    @classmethod
    def pool(cls, parts: Sequence["LabelledScores"]) -> "LabelledScores":
        names = ("labels", "scores", "alerts")
        return cls(*(np.concatenate([getattr(each, name) for each in parts]) for name in names))

    @property
    def illicit(self) -> int:
        return int(self.labels.sum())

    @property
    def licit(self) -> int:
        return len(self.labels) - self.illicit


def scored_windows(
    archive: Archive, commit: Commit, table: str = "scores"
) -> Iterator[WindowScores]:
    for window, rows in split_by_window(archive.rows(commit, table).filter(~pc.field("in_sample"))):
        model, threshold = (rows[name][0].as_py() for name in ("model", "threshold"))
        subjects, scores = Subjects.of(rows), columns.array(rows, "score")
        yield WindowScores(archive.shard, window, model, subjects, scores, threshold)


@dataclass(frozen=True, slots=True)
class MatureWindows:
    """A shard's latest mature `windows`, and the `truth` about them, as of its `last` commit."""

    last: Commit
    windows: range
    truth: GroundTruth

    def judge(self, scored: WindowScores) -> LabelledScores:
        labels = self.truth.targets(scored.subjects)
        return LabelledScores.of(labels, scored.scores, scored.threshold)

    @classmethod
    def of(cls, archive: Archive, config: Config, count: int) -> "MatureWindows | None":
        last, waiting = last_with_open_rows(archive, "labels")
        if last is None or last.last_scored is None:
            return None
        require_same_stream(last, config)
        maturity, now = Maturity.of(config), last.progress.first_open
        end = min(now - maturity.windows, last.last_scored + 1)
        # An edge's label may wait for it, within the horizon; a node's holds however old it is.
        since = (
            end - count - config.history_config.label_horizon if config.task == "edge" else NEVER
        )
        delivered = (archive.rows(commit, "labels") for commit in archive.commits_from(last, since))
        tables = chain(delivered, [waiting.filter(pc.field("window") <= now)])
        labels = [expired_labels(archive, last, config.task)]
        labels += (label_records(rows, config.task) for rows in tables)
        truth = GroundTruth(config, labels, ArchiveEdgeFinder(archive, last), maturity, now)
        return cls(last, range(end - count, end), truth)
