"""The archive as windows and labels again, for recovery and for training."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...models.core.snapshot import UNLABELLED
from ...streams.errors import ConfigError, StorageError
from ...streams.records import columns
from ...streams.records.columns import INPUTS, Input
from ...streams.windowing.windower import WINDOWED, Window, split_by_window
from ..config.config import Config
from ..config.fingerprint import Fingerprint, require_same
from ..config.history import HistoryConfig
from ..scoring.history import History, WindowContext
from ..state.keys import Keys
from .archive import Archive
from .commit import Commit, StateSnapshot


def closed_windows(archive: Archive, commits: Iterable[Commit]) -> Iterator[Window]:
    empty = [WINDOWED[kind].empty_table() for kind in INPUTS]
    for commit in commits:
        parts = [dict(split_by_window(archive.rows(commit, kind))) for kind in INPUTS]
        for index in sorted({index for part in parts for index in part}):
            yield Window(
                index, *(part.get(index, none) for part, none in zip(parts, empty, strict=True))
            )


def history_at(archive: Archive, snapshot: StateSnapshot | None, rules: HistoryConfig) -> History:
    history = History(rules)
    for name, file in snapshot.files.items() if snapshot else ():
        history.tables[name].restore(archive.store.read_parts(file))
    return history


def observations(
    archive: Archive, last: Commit, config: Config, windows: range
) -> Iterator[tuple[WindowContext, int | None]]:
    """Each of `windows` that has something to score, as it was seen, and the last such before it.

    History is rebuilt from the nearest snapshot.
    """
    start, featuriser = last.snapshot_before(windows.start), config.featuriser
    history = history_at(archive, start, config.history_config)
    last_scored = start.last_scored if start else None
    for window in closed_windows(
        archive, archive.commits(last, start.sequence + 1 if start else 0)
    ):
        if window.index >= windows.stop:
            return
        if featuriser.scores_anything(context := history.advance(window)):
            if window.index in windows:
                yield context, last_scored
            last_scored = window.index


def labelled_long_ago(archive: Archive, last: Commit) -> Keys:
    """The accounts whose labels were applied in commits that retention has removed."""
    if last.base is None:
        return np.empty(0, np.uint64)
    accounts = archive.store.read_table(last.base.files["accounts"])
    return columns.array(accounts.filter(pc.field("label") != UNLABELLED), "key")


def open_rows(archive: Archive, commit: Commit, kind: Input, skip: Container[str] = ()) -> pa.Table:
    parts = [
        archive.read(file, kind) for file in commit.open_rows.get(kind, []) if file not in skip
    ]
    rows = pa.concat_tables([WINDOWED[kind].empty_table(), *parts])
    return rows.filter(pc.field("window") >= commit.progress.first_open)


def last_with_labels(archive: Archive) -> tuple[Commit | None, pa.Table]:
    """The last commit, and the labels that wait in its open windows."""
    while last := archive.last():
        try:
            return last, open_rows(archive, last, "labels")
        except StorageError:
            if archive.last() == last:  # else a running worker has replaced those files
                raise
    return None, WINDOWED["labels"].empty_table()


def settled_view(archive: Archive) -> tuple[list[Commit], pa.Table]:
    """The commits so far, and the labels that wait in their open windows."""
    last, waiting = last_with_labels(archive)
    return list(archive.commits(last)) if last else [], waiting


def require_same_stream(commit: Commit, config: Config) -> None:
    remedy = "start a new stream with another home and stream.name"
    require_same(commit.fingerprint, config.state_fingerprint, "The stream's state", remedy)


@dataclass(frozen=True, slots=True)
class ArchiveTrainingSource:
    archive: Archive
    commits: list[Commit]
    waiting_labels: pa.Table
    span: range
    base: StateSnapshot | None
    name: str = "the archive"
    dated_labels: bool = True

    @classmethod
    def open(cls, archive: Archive, fingerprint: Fingerprint) -> "ArchiveTrainingSource":
        commits, waiting = settled_view(archive)
        filled = [commit for commit in commits if commit.tables.keys() & {"edges", "nodes"}]
        if not filled:
            raise ConfigError(f"The archive at {archive} holds no windows yet. Name a SOURCE.")
        # History can be computed anew, but the rows have been windowed and decoded for good.
        fixed = {
            k: v
            for k, v in commits[-1].fingerprint.items()
            if k.startswith(("window.length", "window.origin", "edges", "nodes"))
        }
        require_same(fixed, fingerprint, f"The archive at {archive}", "name a SOURCE")
        ends = [archive.rows(filled[n], kind) for n in (0, -1) for kind in ("edges", "nodes")]
        windows = np.concatenate([columns.array(rows, "window") for rows in ends])
        first, last = int(windows.min()), int(windows.max())
        # What retention has removed lives on in a snapshot, but only under the same settings.
        base = commits[-1].base if fingerprint.items() <= commits[-1].fingerprint.items() else None
        return cls(archive, commits, waiting, range(first, last + 1), base)

    def history(self, rules: HistoryConfig) -> History:
        return history_at(self.archive, self.base, rules)

    def windows(self) -> Iterator[Window]:
        return closed_windows(self.archive, self.commits)

    def labels(self) -> Iterator[pa.Table]:
        for commit in self.commits:
            yield self.archive.rows(commit, "labels")
        yield self.waiting_labels
