"""Counts the labels that came after history had forgotten their edges.

Such a label is archived, so it trains and measures models. But no later payment's features know
of it, so an account with a late chargeback looks clean.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...archive import Archive, Commit
from ...config import Config
from ...labels import LabelLog, Subjects, for_history, label_records, labels_about_edges
from ...sources import format_duration
from ...state import Records

_IDENTITY = ["id", "known_at"]  # of a label, however often it is sent


@dataclass(frozen=True, slots=True)
class LateLabels:
    """The labels that came too late to enter history, among those of some recent windows.

    Attributes:
        illicit: How many of them report a fraud.
        warning: A sentence for the user, with the remedy. It is empty if none was late.
    """

    count: int = 0
    illicit: int = 0
    warning: str = ""


def count_late_labels(archive: Archive, config: Config, windows: int) -> LateLabels:
    """Count the late ones among the labels that the last `windows` closed windows delivered."""
    lasts = {shard: last for shard in archive.shards() if (last := shard.last())}
    if config.task != "edge" or not lasts:  # an account's label enters history however late it is
        return LateLabels()
    unapplied = _unapplied_labels(lasts, windows)
    found = [_late_in(shard, last, unapplied, config) for shard, last in lasts.items()]
    late, ages = (np.concatenate(parts) for parts in zip(*found, strict=True))
    if not len(late):
        return LateLabels()
    distinct = np.unique(late[["key", "known_at", "label"]])
    count, illicit = len(distinct), int((distinct["label"] == 1).sum())
    span = f"{windows:,} windows" if windows > 1 else "window"
    needed = format_duration(int(ages.max()) * config.spec.length, config.axis)
    warning = (
        f"Labels that came too late to enter history, in the last {span}: {count:,}, "
        f"of which {illicit:,} illicit. Their edges were older than history.label_horizon "
        f"({config.history.label_horizon}). Send labels sooner, or `deftstream rebuild` the stream "
        f"in a new home in which it is {needed} or more."
    )
    return LateLabels(count, illicit, warning)


def _unapplied_labels(lasts: dict[Archive, Commit], windows: int) -> pa.Table:
    """The recent labels on edges that no shard has just applied. Only these cost a search."""
    foremost, last = max(lasts.items(), key=lambda each: each[1].progress.first_open)
    first = last.progress.first_open - windows
    recent = (pc.field("window") >= first) & (pc.field("kind") == "edge")
    labels = for_history(foremost.select(foremost.since(last, first), "labels", recent))
    for shard, last in lasts.items():
        labels = _without_applied(labels, shard, shard.since(last, first))
    return labels


def _late_in(
    shard: Archive, last: Commit, labels: pa.Table, config: Config
) -> tuple[Records, NDArray[np.int64]]:
    """Those labels that were too late for an edge of this shard, and each edge's age in windows."""
    history, now = config.history_config, last.progress.first_open
    forgotten = range(last.retained.start, shard.since(last, now - history.label_horizon).start + 1)
    old_ids = _with_ids(shard, forgotten, "edges", labels, ["id"])["id"]
    labels = labels.filter(pc.is_in(labels["id"], old_ids.combine_chunks()))
    labels = _without_applied(labels, shard, last.retained)  # which were sent before, and in time
    # An id may have been used again, and then its label may be about the later edge.
    edges = Subjects.of(_with_ids(shard, last.retained, "edges", labels, ["id", "window", "time"]))
    log = LabelLog([label_records(labels, "edge")])
    row, about = labels_about_edges(log, edges, history, lambda _keys, _windows: edges, now)
    ages = about["window"] - edges.window[row]
    return about[ages > history.label_horizon], ages[ages > history.label_horizon]


def _without_applied(labels: pa.Table, shard: Archive, commits: range) -> pa.Table:
    applied = _with_ids(shard, commits, "applied_labels", labels, _IDENTITY)
    return labels.join(applied, _IDENTITY, join_type="left anti")


def _with_ids(
    shard: Archive, commits: range, table: str, labels: pa.Table, columns: list[str]
) -> pa.Table:
    """A table's rows that have the id of any of the labels. With no label, no file is read."""
    where = pc.field("id").isin(labels["id"].combine_chunks())
    return shard.select(commits if len(labels) else commits[:0], table, where, columns)
