"""Settles what `[labels]` leaves to the labels themselves, by a stream's archive.

Every figure of a live stream is measured under the config that this gives, so that `quality`, the
alarms, retraining, the gate and the console agree on which rows count, and as what.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...archive.archive import Archive
from ...archive.commit import Commit
from ...archive.edge_finder import ArchiveEdgeFinder
from ...config.config import Config
from ...labels.presumption import LabelCensus, presumes_licit
from ...labels.subjects import Subjects
from ...state.keys import Keys, hash_ids
from ...training.label_delay import measures_delay, with_measured_delay
from .labelled_scores import MatureWindows


def as_labels_show(archive: Archive, config: Config, *, for_new_model: bool = False) -> Config:
    """The config with `labels.mature_after` and `labels.unlabelled` as they hold just now.

    `for_new_model`, rows are not licit only because the champion's fit presumed so, or every
    successor would inherit that. The new fit makes the same test anew.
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
        rows = Subjects.of(_read(shard, mature, "edges" if config.task == "edge" else "scores"))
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
    return shard.select(commits, table, where, ["id", "window", "time"])
