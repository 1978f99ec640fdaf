"""Joins the archive's scores to their labels, and settles what `[labels]` leaves to the labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ....models.core import ORIGIN, UNLABELLED, LabelCounts, Origins, ScoreCurve, origins_of
from ....streams.records import columns
from ....streams.windowing import NEVER, split_by_window
from ...archive import (
    Archive,
    ArchiveEdgeFinder,
    Commit,
    expired_labels,
    last_with_open_rows,
    require_same_stream,
)
from ...cases import ArchivedOutcomes, outcomes_of
from ...config import Config
from ...engine import reaches_threshold
from ...labels import GroundTruth, LabelCensus, Maturity, Subjects, presumes_licit, truth_records
from ...state import Keys, hash_ids, magnitudes
from ..training import measures_delay, with_measured_delay


@dataclass(frozen=True, slots=True)
class WindowScores:
    """One model's archived scores of a window, without the rows that it was fitted on."""

    window: int
    model: str
    subjects: Subjects
    scores: NDArray[np.float64]
    alerts: NDArray[np.bool_]
    amounts: NDArray[np.float64]
    origins: Origins
    rows: pa.Table | None = None

    @classmethod
    def of(cls, window: int, rows: pa.Table, alerts: NDArray[np.bool_]) -> Self:
        """Read one model's rows of `scores` or of `decisions`."""
        model, scores = rows["model"][0].as_py(), columns.array(rows, "score")
        amounts = magnitudes(columns.array(rows, "amount"))
        payer, payee = (hash_ids(pc.coalesce(rows[end], rows["id"])) for end in ("src", "dst"))
        origins = origins_of(payer, payee, window)
        return cls(
            window,
            model,
            Subjects.with_payers(rows, payer),
            scores,
            alerts,
            amounts,
            origins,
            rows,
        )


@dataclass(frozen=True, slots=True)
class LabelledScores:
    """The scored rows of one or more windows, sorted by what is known of them.

    Attributes:
        labels: 1 or 0, for each row that has a label.
        scores: The scores of the labelled rows.
        alerts: Whether each labelled row alerted.
        outcomes: The `Outcome` of each labelled row.
        amounts: The money at stake on each labelled row.
        origins: The accounts and the window of each labelled row, by which it is resampled.
        missing_scores: The scores of the rows that nobody has labelled.
        missing_alerts: Whether each of those rows alerted.
        missing_outcomes: Their outcomes.
        missing_origins: The origins of those rows.
        withheld_alerts: Whether each row whose label does not count alerted. In mature windows
            these are the accounts that were known to be illicit when they were scored, and the
            rows whose dispute is open or that nobody would report.
    """

    labels: NDArray[np.int8]
    scores: NDArray[np.float64]
    alerts: NDArray[np.bool_]
    outcomes: NDArray[np.int8]
    amounts: NDArray[np.float64]
    origins: Origins
    missing_scores: NDArray[np.float64]
    missing_alerts: NDArray[np.bool_]
    missing_outcomes: NDArray[np.int8]
    missing_origins: Origins
    withheld_alerts: NDArray[np.bool_]

    @classmethod
    def of(
        cls,
        labels: NDArray[np.int8],
        scores: NDArray[Any],
        alerts: NDArray[np.bool_],
        withheld: NDArray[np.bool_] | None = None,
        amounts: NDArray[np.float64] | None = None,
        origins: Origins | None = None,
        outcomes: NDArray[np.int8] | None = None,
    ) -> Self:
        """Take arrays with one value for each row, where a label may be UNLABELLED.

        Without `outcomes`, the `alerts` are all that has flagged any row.
        """
        outcomes = outcomes_of(False, alerts, False) if outcomes is None else outcomes
        known = labels != UNLABELLED
        missing = ~known if withheld is None else ~known & ~withheld
        origins = np.zeros(len(labels), ORIGIN) if origins is None else origins
        return cls(
            labels=labels[known],
            scores=scores[known],
            alerts=alerts[known],
            outcomes=outcomes[known],
            amounts=np.zeros(known.sum()) if amounts is None else amounts[known],
            origins=origins[known],
            missing_scores=scores[missing],
            missing_alerts=alerts[missing],
            missing_outcomes=outcomes[missing],
            missing_origins=origins[missing],
            withheld_alerts=alerts[~known & ~missing],
        )

    @classmethod
    def look_up(
        cls,
        windows: Sequence[WindowScores],
        truth: GroundTruth,
        flagged: ArchivedOutcomes | None = None,
    ) -> Self:
        """Find the labels of some windows' rows, and with `flagged` what else became of them."""
        subjects = Subjects.concat(each.subjects for each in windows)
        labels, withheld = truth.targets_and_withheld(subjects)
        scores = np.concatenate([each.scores for each in windows])
        alerts = np.concatenate([each.alerts for each in windows])
        amounts = np.concatenate([each.amounts for each in windows])
        origins = np.concatenate([each.origins for each in windows])
        outcomes = flagged.of_payments(subjects.keys, alerts) if flagged else None
        return cls.of(labels, scores, alerts, withheld, amounts, origins, outcomes)

    @classmethod
    def pool(cls, parts: Sequence["LabelledScores"]) -> Self:
        names = [each.name for each in fields(cls)]
        return cls(**{n: np.concatenate([getattr(part, n) for part in parts]) for n in names})

    @property
    def illicit(self) -> int:
        return int(self.labels.sum())

    @property
    def licit(self) -> int:
        return len(self.labels) - self.illicit

    @property
    def base_rate(self) -> float:
        """The illicit share of the labels."""
        return self.illicit / max(len(self.labels), 1)

    @property
    def illicit_share(self) -> float:
        """The illicit share of all rows, if the labelled rows are a fair sample of the missing."""
        sampled, known = len(self.labels) + len(self.missing_scores), len(self.withheld_alerts)
        return (self.base_rate * sampled + known) / max(sampled + known, 1)

    @property
    def alert_rate(self) -> float:
        """The share of all rows, labelled or not, that alert."""
        return float(
            np.concatenate([self.alerts, self.missing_alerts, self.withheld_alerts]).mean()
        )

    @property
    def census(self) -> LabelCensus:
        """What `presumes_licit` judges these rows by."""
        return LabelCensus(
            LabelCounts.among(self.labels, len(self.missing_scores)),
            LabelCounts.among(self.labels[self.alerts], int(self.missing_alerts.sum())),
        )

    def curve(self, days: float) -> ScoreCurve:
        """What other thresholds would have done on these rows, which cover so many days."""
        rows, labels = self.presumed_licit(), np.full(len(self.missing_scores), UNLABELLED, np.int8)
        return ScoreCurve.of(np.concatenate([self.labels, labels]), rows.scores, rows.amounts, days)

    def presumed_licit(self) -> Self:
        """A copy in which every row that nobody has labelled counts as licit."""
        return replace(
            self,
            labels=np.concatenate([self.labels, np.zeros(len(self.missing_scores), np.int8)]),
            scores=np.concatenate([self.scores, self.missing_scores]),
            alerts=np.concatenate([self.alerts, self.missing_alerts]),
            outcomes=np.concatenate([self.outcomes, self.missing_outcomes]),
            amounts=np.concatenate([self.amounts, np.zeros(len(self.missing_scores))]),
            origins=np.concatenate([self.origins, self.missing_origins]),
            missing_scores=self.missing_scores[:0],
            missing_alerts=self.missing_alerts[:0],
            missing_outcomes=self.missing_outcomes[:0],
            missing_origins=self.missing_origins[:0],
        )


def scored_windows(
    archive: Archive, commit: Commit, *, shadow: bool = False
) -> Iterator[WindowScores]:
    """The windows that a commit's champion, or with `shadow` its challenger, scored.

    Their alerts are those that were raised. A challenger and a backfill raise none, so theirs are
    those that the model's threshold would have raised.
    """
    table = archive.rows(commit, "shadow_scores" if shadow else "scores")
    alerts_were_raised = not shadow and commit.scoring and commit.scoring.alerts
    for window, rows in split_by_window(table.filter(~pc.field("in_sample"))):
        scores = columns.array(rows, "score")
        if alerts_were_raised:
            alerts = columns.array(rows, "alert")
        else:
            alerts = reaches_threshold(scores, columns.array(rows, "threshold"))
        yield WindowScores.of(window, rows, alerts)


@dataclass(frozen=True, slots=True)
class MatureWindows:
    """A shard's latest mature windows, with their labels.

    Attributes:
        last: The commit as of which they were read.
        windows: Their numbers.
        truth: Their labels.
    """

    last: Commit
    windows: range
    truth: GroundTruth

    @classmethod
    def of(cls, archive: Archive, config: Config, count: int) -> "MatureWindows | None":
        """The last `count` of them, or None if the shard has had nothing to score."""
        last, waiting = last_with_open_rows(archive, "labels", only_due=True)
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
        labels = [expired_labels(archive, last, config)]
        labels += (truth_records(rows, config.task) for rows in tables)
        truth = GroundTruth(config, labels, ArchiveEdgeFinder(archive, last), maturity, now)
        return cls(last, range(end - count, end), truth)


# `as_labels_show` infers from the archive's labels the settings that `[labels]` leaves open. Every
# figure of a live stream is measured under the config that it returns, so that `quality`, the
# alarms, retraining, the gate and the console agree on which rows count, and as what.


def as_labels_show(archive: Archive, config: Config, *, for_new_model: bool = False) -> Config:
    """The config with `labels.mature_after` and `labels.unlabelled` as they hold just now.

    With `for_new_model`, rows do not count as licit merely because the champion's fit presumed so,
    or every successor would inherit that presumption. The new fit makes the same test anew.
    """
    lasts = {shard: last for shard in archive.shards() if (last := shard.last())}
    is_set = config.labels.presumes_licit
    if not lasts or (config.task == "edge" and not is_set and _is_mostly_labelled(lasts, config)):
        return config
    waiting = _with_delay(lasts, config) if measures_delay(config) else config
    if is_set:
        return waiting
    days = _census_by_day(list(lasts), waiting)
    scoring = next((last.scoring for last in lasts.values() if last.scoring), None)
    validation = (scoring and scoring.validation) or {}
    if not presumes_licit(days, config, validation):
        return config
    if for_new_model and validation.get("presumed_licit") and not presumes_licit(days, config, {}):
        return waiting
    return replace(waiting, labels=replace(waiting.labels, unlabelled="licit"))


def _is_mostly_labelled(lasts: dict[Archive, Commit], config: Config) -> bool:
    """Whether labels still come for most edges. If so, nothing more has to be read."""

    def count(shard: Archive, table: str, where: pc.Expression) -> int:
        first = lasts[shard].progress.first_open - config.periods.gate
        commits = shard.since(lasts[shard], first)
        return len(shard.select(commits, table, where & (pc.field("window") >= first), ["window"]))

    labels = count(next(iter(lasts)), "labels", ~pc.field("label").is_null())  # each has them all
    return 2 * labels > sum(count(shard, "edges", pc.scalar(True)) for shard in lasts)


def _with_delay(lasts: dict[Archive, Commit], config: Config) -> Config:
    finders = [ArchiveEdgeFinder(shard, last) for shard, last in lasts.items()]

    def find_edges(keys: Keys, windows: range) -> Subjects:
        return Subjects.concat(find(keys, windows) for find in finders)

    shard, last = max(lasts.items(), key=lambda each: each[1].progress.first_open)
    now, horizon = last.progress.first_open, config.history_config.label_horizon
    since = now - config.periods.job
    frauds = shard.select(shard.since(last, since), "labels", pc.field("label") == 1)
    return with_measured_delay(config, [frauds], find_edges, range(since - 2 * horizon, now))


def _census_by_day(shards: list[Archive], config: Config) -> list[LabelCensus]:
    """The labels of the recent mature windows' rows."""
    days: dict[int, LabelCensus] = defaultdict(LabelCensus)
    for shard in shards:
        if not (mature := MatureWindows.of(shard, config, config.periods.recent)):
            continue
        # Edges are there even if no model has scored them.
        rows = Subjects.with_payers(
            _read(shard, mature, "edges" if config.task == "edge" else "scores")
        )
        alerted = np.isin(rows.keys, hash_ids(_read(shard, mature, "alerts")["id"]))
        labels, withheld = mature.truth.targets_and_withheld(rows)
        day_of_row = rows.window // config.periods.day
        for day in np.unique(day_of_row).tolist():
            own = day_of_row == day
            days[day] += LabelCensus.of(labels[own], withheld[own], alerted[own])
    return list(days.values())


def _read(shard: Archive, mature: MatureWindows, table: str) -> pa.Table:
    window, windows = pc.field("window"), mature.windows
    where = (window >= windows.start) & (window < windows.stop)
    commits = shard.since(mature.last, windows.start)
    return shard.select(commits, table, where, ["id", "src", "window", "time", "status"])
