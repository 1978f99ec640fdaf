"""The archive as windows and labels again, for recovery and for training."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ...streams import columns
from ...streams.columns import INPUTS, Input
from ...streams.errors import ConfigError, StorageError
from ...streams.windows.windower import WINDOWED, Window, split_by_window
from ..fingerprint import Fingerprint, require_same
from .archive import Archive
from .commit import Commit


def closed_windows(archive: Archive, commits: Iterable[Commit]) -> Iterator[Window]:
    for commit in commits:
        parts = [
            dict(split_by_window(archive.read(commit.tables[kind], kind)))
            if kind in commit.tables
            else {}
            for kind in INPUTS
        ]
        empty = [WINDOWED[kind].empty_table() for kind in INPUTS]
        for index in sorted({index for part in parts for index in part}):
            yield Window(
                index, *(part.get(index, none) for part, none in zip(parts, empty, strict=True))
            )


def open_rows(archive: Archive, commit: Commit, kind: Input) -> pa.Table:
    parts = [archive.read(file, kind) for file in commit.open_rows.get(kind, [])]
    rows = pa.concat_tables([WINDOWED[kind].empty_table(), *parts])
    return rows.filter(pc.field("window") >= commit.progress.first_open)


def settled_view(archive: Archive) -> tuple[list[Commit], pa.Table]:
    """The commits so far, and the labels that wait in their open windows."""
    commits: list[Commit] = []
    while True:
        commits += archive.commits(len(commits))
        try:
            waiting = open_rows(archive, commits[-1], "labels") if commits else None
        except StorageError:
            if archive.length() == len(commits):
                raise
            continue  # a running worker has replaced those files
        return commits, WINDOWED["labels"].empty_table() if waiting is None else waiting


@dataclass(frozen=True, slots=True)
class ArchivedPast:
    archive: Archive
    commits: list[Commit]
    waiting_labels: pa.Table
    span: range
    name: str = "the archive"
    dated_labels: bool = True

    @classmethod
    def open(cls, archive: Archive, fingerprint: Fingerprint) -> "ArchivedPast":
        commits, waiting = settled_view(archive)
        summaries = [commit.tables["windows"] for commit in commits if "windows" in commit.tables]
        if not summaries:
            raise ConfigError(f"The archive at {archive} holds no windows yet. Name a SOURCE.")
        # History can be computed anew, but the rows have been windowed and decoded for good.
        fixed = {
            k: v
            for k, v in commits[-1].fingerprint.items()
            if k.startswith(("window", "edges", "nodes"))
        }
        require_same(fixed, fingerprint, f"The archive at {archive}", "name a SOURCE")
        first, last = (columns.array(archive.read(summaries[n]), "window")[n] for n in (0, -1))
        return cls(archive, commits, waiting, range(first, last + 1))

    def windows(self) -> Iterator[Window]:
        return closed_windows(self.archive, self.commits)

    def labels(self) -> Iterator[pa.Table]:
        for commit in self.commits:
            if "labels" in commit.tables:
                yield self.archive.read(commit.tables["labels"], "labels")
        yield self.waiting_labels
