"""Live quality: the scores of mature windows, measured against their labels as they stand now."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from ....models.core import pr_auc
from ...archive import Archive
from ...cases import OUTCOME_WORDS, ArchivedOutcomes, Outcome, Tally, tally
from ...config import Config
from ...engine import SCORES
from ...labels import GroundTruth
from .labelled_scores import (
    LabelledScores,
    MatureWindows,
    WindowScores,
    as_labels_show,
    scored_windows,
)
from .late_labels import LateLabels, count_late_labels

_OF_A_FRAUD = ["id", "time", "amount"]

# By model version and whether it scored in shadow, and then by window.
ScoresByModel = dict[tuple[str, bool], dict[int, LabelledScores]]


@dataclass(frozen=True, slots=True)
class Quality:
    """One model's quality over some windows. A figure is None where the labels cannot give it.

    Attributes:
        shadow: Whether the model scored as the challenger.
        window: The window, or the first of a day's windows. None for all windows pooled.
        labelled: The rows that have a label.
        illicit: The labelled rows that are illicit.
        money_caught: The sum of the illicit rows that were flagged, at whichever moment.
            `precision` and `recall` count those too.
        money_missed: That of the other illicit rows.
        outcomes: The illicit rows, by their `Outcome`.
    """

    model: str
    shadow: bool
    window: int | None
    labelled: int
    illicit: int
    pr_auc: float | None
    precision: float | None
    recall: float | None
    money_caught: float
    money_missed: float
    outcomes: dict[str, Tally]

    @classmethod
    def of(cls, model: str, shadow: bool, window: int | None, rows: LabelledScores) -> Self:
        flagged, is_fraud = rows.outcomes != Outcome.MISSED, rows.labels == 1
        two_classes, hits = rows.illicit and rows.licit, int(rows.labels[flagged].sum())
        return cls(
            model=model,
            shadow=shadow,
            window=window,
            labelled=len(rows.labels),
            illicit=rows.illicit,
            pr_auc=pr_auc(rows.labels, rows.scores) if two_classes else None,
            precision=hits / int(flagged.sum()) if two_classes and flagged.any() else None,
            recall=hits / rows.illicit if rows.illicit else None,
            money_caught=float((rows.amounts * rows.labels)[flagged].sum()),
            money_missed=float((rows.amounts * rows.labels)[~flagged].sum()),
            outcomes=tally(rows.outcomes[is_fraud], rows.amounts[is_fraud]),
        )


@dataclass(frozen=True, slots=True)
class QualityReport:
    """Each model's quality over all its windows, and window by window.

    Attributes:
        presumed_licit: Whether the rows that nobody has labelled count as licit.
        mature_after: How old a window must be to count, as it is set or as the labels show it.
        late_labels: Those that have lately come too late to enter history.
    """

    models: list[Quality]
    windows: list[Quality]
    presumed_licit: bool
    mature_after: str | int
    late_labels: LateLabels


def read_mature_scores(
    archive: Archive, config: Config, count: int, pool_every: int = 1
) -> ScoresByModel:
    """The live and shadow scores of each shard's last `count` mature windows, with their labels.

    The shards are pooled, and so is each run of `pool_every` windows.
    """
    parts = defaultdict(lambda: defaultdict(list))
    for each, shadow, truth, flagged in _mature_scores(archive, config, count):
        rows = LabelledScores.look_up([each], truth, None if shadow else flagged)
        parts[each.model, shadow][each.window // pool_every * pool_every] += [rows]
    return {
        model: {window: LabelledScores.pool(rows) for window, rows in by_window.items()}
        for model, by_window in parts.items()
    }


def _mature_scores(
    archive: Archive, config: Config, count: int
) -> Iterator[tuple[WindowScores, bool, GroundTruth, ArchivedOutcomes]]:
    """Each window's scores and whether they are in shadow, with its shard's labels and outcomes."""
    for shard in archive.shards():
        if (mature := MatureWindows.of(shard, config, count)) is None:
            continue
        flagged = ArchivedOutcomes.of(shard, mature.last, mature.windows.start)
        for commit in shard.commits_from(mature.last, mature.windows.start):
            for shadow in (False, True):
                for each in scored_windows(shard, commit, shadow=shadow):
                    if each.window in mature.windows:
                        yield each, shadow, mature.truth, flagged


def measured_frauds(archive: Archive, config: Config) -> pa.Table:
    """The `id`, `time`, `amount` and `outcome` of each fraud that `measure` counts by default."""
    config, names = as_labels_show(archive, config), pa.array(list(OUTCOME_WORDS))
    parts = [SCORES.empty_table().select(_OF_A_FRAUD).append_column("outcome", names[:0])]
    for each, shadow, truth, flagged in _mature_scores(archive, config, config.periods.recent):
        if each.rows and not shadow:
            is_fraud = truth.targets(each.subjects) == 1
            outcomes = flagged.of_payments(each.subjects.keys[is_fraud], each.alerts[is_fraud])
            frauds = each.rows.filter(is_fraud).select(_OF_A_FRAUD)
            parts.append(frauds.append_column("outcome", names.take(outcomes)))
    return pa.concat_tables(parts)


def measure(archive: Archive, config: Config, count: int | None = None) -> QualityReport:
    """Measure the last `count` mature windows, each by itself.

    By default it measures the recent ones, and pools windows that are shorter than a day by day.
    """
    config = as_labels_show(archive, config)
    periods, labels = config.periods, config.labels
    late = count_late_labels(archive, config, count or periods.recent)
    report = QualityReport([], [], labels.presumes_licit, labels.mature_after, late)
    scores = read_mature_scores(
        archive, config, count or periods.recent, pool_every=1 if count else periods.day
    )
    for (model, shadow), by_window in scores.items():
        report.windows.extend(Quality.of(model, shadow, w, rows) for w, rows in by_window.items())
        pooled = LabelledScores.pool(list(by_window.values()))
        report.models.append(Quality.of(model, shadow, None, pooled))
    report.windows.sort(key=lambda each: (each.window, each.shadow))
    return report
