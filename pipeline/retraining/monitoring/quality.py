"""Live quality: mature windows' scores against their labels as they stand now."""

from collections import defaultdict
from dataclasses import dataclass

from ....models.core.metrics import pr_auc
from ...archive.archive import Archive
from ...config.config import Config
from .labelled_scores import LabelledScores, MatureWindows, scored_windows


@dataclass(frozen=True, slots=True)
class Quality:
    """A figure is None where the labels cannot give it. `window` is None for all pooled."""

    model: str
    shadow: bool
    window: int | None
    labelled: int
    illicit: int
    pr_auc: float | None
    precision: float | None
    recall: float | None

    @classmethod
    def of(cls, model: str, shadow: bool, window: int | None, rows: LabelledScores) -> "Quality":
        both, hits = rows.illicit and rows.licit, int(rows.labels[rows.alerts].sum())
        return cls(
            *(model, shadow, window, len(rows.labels), rows.illicit),
            pr_auc=pr_auc(rows.labels, rows.scores) if both else None,
            precision=hits / int(rows.alerts.sum()) if both and rows.alerts.any() else None,
            recall=hits / rows.illicit if rows.illicit else None,
        )


@dataclass(frozen=True, slots=True)
class QualityReport:
    models: list[Quality]
    windows: list[Quality]


# (model, whether in shadow), then window, to each shard's rows.
ByModel = dict[tuple[str, bool], dict[int, list[LabelledScores]]]


def judge_latest(archive: Archive, config: Config, windows: int) -> ByModel:
    """The last so many mature windows of every shard."""
    found: ByModel = defaultdict(lambda: defaultdict(list))
    for shard in archive.shards():
        if (latest := MatureWindows.of(shard, config, windows)) is None:
            continue
        for commit in shard.commits_from(latest.last, latest.windows.start):
            for table in ("scores", "shadow_scores"):
                for each in scored_windows(shard, commit, table):
                    if each.window in latest.windows:
                        found[each.model, table != "scores"][each.window].append(latest.judge(each))
    return found


def measure(archive: Archive, config: Config, windows: int) -> QualityReport:
    report = QualityReport([], [])
    for who, by_window in judge_latest(archive, config, windows).items():
        pooled = {window: LabelledScores.pool(shards) for window, shards in by_window.items()}
        report.windows.extend(Quality.of(*who, window, rows) for window, rows in pooled.items())
        report.models.append(Quality.of(*who, None, LabelledScores.pool(list(pooled.values()))))
    report.windows.sort(key=lambda each: (each.window, each.shadow))
    return report
