"""The demo's report, as `demo --json` prints it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ....models.core import UNLABELLED, minority_f1, pr_auc
from ....streams.records import Answer, Edge, Score, TimeAxis
from ...labels import GroundTruth, Subjects
from ...state import hash_ids

_TOP = 10


@dataclass(frozen=True, slots=True)
class DemoQuality:
    """The quality of the labelled scores after the retraining, in windows that no model saw."""

    first_window: int
    scores: int
    illicit: int
    base_rate: float
    pr_auc: float
    minority_f1: float


@dataclass(frozen=True, slots=True)
class TopAlert:
    """One of the highest-scoring alerts, with its true label if there is one."""

    id: str
    src: str | None
    dst: str | None
    time: str
    score: float
    label: int | None


@dataclass(frozen=True, slots=True)
class Retraining:
    """How the demo's retraining job ended."""

    outcome: str
    version: str | None
    detail: str
    first_window: int | None  # that the new version scored


@dataclass(frozen=True, slots=True)
class Exchange:
    """A request to `serve`, and its answer."""

    request: Edge
    answer: Answer


@dataclass(frozen=True, slots=True)
class Report:
    """All that the demo reports: its data, its models, its counts and their quality."""

    data: str
    transport: str  # "kafka" or "in-process"
    fallbacks: list[str]  # why the data or the transport is not the usual one
    home: str
    model: str
    device: str
    split: str
    edges: int
    scores: int
    windows: int
    alerts: int
    rejected: int
    retraining: Retraining
    unseen: DemoQuality
    top_alerts: list[TopAlert]
    decision: Exchange
    seconds: float


def labels_of(scores: list[Score], truth: GroundTruth, axis: TimeAxis) -> NDArray[np.int8]:
    """The true label of each score's edge."""
    window = np.array([each.window for each in scores])
    time = np.array([axis.ticks(each.time) for each in scores])
    return truth.targets(Subjects(hash_ids(pa.array([each.id for each in scores])), window, time))


def judge(
    scores: list[Score], truth: GroundTruth, axis: TimeAxis
) -> tuple[DemoQuality, list[TopAlert]]:
    """Measure the scores that are not in sample against their labels, and pick the top alerts."""
    unseen = sorted((each for each in scores if not each.in_sample), key=lambda s: (-s.score, s.id))
    labels = labels_of(unseen, truth, axis)
    known = labels != UNLABELLED
    quality = DemoQuality(
        first_window=min(each.window for each in unseen),
        scores=int(known.sum()),
        illicit=int(labels[known].sum()),
        base_rate=float(labels[known].mean()),
        pr_auc=pr_auc(labels[known], np.array([each.score for each in unseen])[known]),
        minority_f1=minority_f1(labels[known], np.array([each.alert for each in unseen])[known]),
    )
    top = [
        TopAlert(
            each.id,
            each.src,
            each.dst,
            str(each.time)[:19],
            each.score,
            None if label == UNLABELLED else label,
        )
        for each, label in zip(unseen[:_TOP], labels.tolist(), strict=False)
        if each.alert
    ]
    return quality, top
