"""One shard's part of the archive.

    shard-0/manifests/<sequence>.json                    a commit; readers follow these only
    shard-0/commits/<sequence>/<table>-<writer>.parquet  that commit's rows
    shard-0/working/<sequence>-<writer>-<name>           what the worker needs to go on
    shard-0/segments/                                    older commits, merged: see `segments`

Each writer has a name of its own, so one that has been fenced cannot overwrite another's files.
"""

import re
import uuid
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from ...streams.errors import StorageError
from ...streams.records import TimeAxis
from ..migration.records import MISSING_COLUMNS
from .commit import Commit
from .segments import COMMIT, MANIFESTS, Segments, despite_compaction
from .store import Store, conformed, despite_replacement
from .tables import ARCHIVED, for_files

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class StagedCommit:
    """A commit with the contents of its files, ready to be written.

    Attributes:
        commit: The record, which names the files.
        tables: The new rows of each table.
        working: The contents of each new working file, by path.
    """

    commit: Commit
    tables: dict[str, pa.Table]
    working: dict[str, pa.Table | bytes]


class Archive:
    """One shard's commits and their files.

    A commit is written in two steps: `stage` writes its files, and `publish` writes the manifest
    that makes them visible. A worker's Kafka transaction comes between the two.

    Args:
        uri: The archive's folder or object store.
        axis: Whether the tables' times are timestamps or steps.
        shard: The shard that this instance reads and writes.
    """

    def __init__(self, uri: str, axis: TimeAxis, shard: int = 0) -> None:
        self.store, self.axis, self.shard = Store(uri), axis, shard
        self.segments = Segments(self.store, shard)
        self._uri, self._writer = uri, uuid.uuid4().hex[:12]

    def __str__(self) -> str:
        return self.store.root

    def shards(self) -> list["Archive"]:
        """An `Archive` for every shard that has been written to, in order."""
        found = (re.fullmatch(r"shard-(\d+)", name) for name in self.store.names(""))
        return [self.for_shard(n) for n in sorted(int(m[1]) for m in found if m)]

    def for_shard(self, shard: int) -> "Archive":
        return Archive(self._uri, self.axis, shard)

    def table_file(self, sequence: int, table: str) -> str:
        """The path at which this writer stores a commit's rows of a table."""
        return f"{self._folder(sequence)}/{table}-{self._writer}.parquet"

    def working_file(self, sequence: int, name: str) -> str:
        """The path at which this writer stores a commit's working file."""
        return f"{self._working}/{sequence:012}-{self._writer}-{name}"

    def manifest_file(self, sequence: int) -> str:
        """The path of a commit's manifest, for as long as no segment holds it."""
        return f"shard-{self.shard}/manifests/{sequence:012}.json"

    def stage(self, staged: StagedCommit) -> None:
        """Write a commit's files. No reader sees them until it is published."""
        commit = staged.commit
        tables = {
            file: staged.tables[table].cast(for_files(ARCHIVED[table], self.axis))
            for table, file in commit.tables.items()
        }
        try:
            self.store.write_all(tables | staged.working)
        except StorageError:
            with suppress(StorageError):  # on a full disk, each attempt would leave it fuller
                for file in self._files(commit.sequence):
                    if f"{commit.sequence:012}" in file and self._writer in file:
                        self.store.delete(file)
            raise

    def publish(self, commit: Commit) -> None:
        """Write a commit's manifest, and delete the files that are no longer needed.

        Doing so again, however much later, does no harm: no later commit names the deleted files.
        """
        manifest, sequence = self.manifest_file(commit.sequence), commit.sequence
        if (published := self.commit(sequence)) is None:
            temporary = self.working_file(sequence, "manifest.json")
            self.store.write_whole(manifest, commit.encode(), temporary)
        elif published != commit:
            raise StorageError(
                f"{self.store.locate(manifest)} was written by somebody else. Each stream needs a "
                "storage.archive of its own, and a backfill must run alone."
            )
        # The working files that it replaces, and those of writers that died or were fenced.
        named = {*commit.tables.values(), *commit.working_files, *commit.unfinished}
        for file in set(self._files(sequence)) - named:
            self.store.delete(file)
        if commit.start and self.commit(commit.start - 1):
            self._delete(lambda commits: commits.stop <= commit.start)

    def delete_merged(self) -> None:
        """Delete the commits' own files, and the segments, that a larger segment holds."""
        known = self.segments.refresh()
        self._delete(
            lambda commits: any(
                commits.start in each and len(commits) < len(each) for each in known
            )
        )

    def rows(self, commit: Commit, table: str) -> pa.Table:
        """What a commit added to a table."""
        if table not in commit.tables:
            return ARCHIVED[table].empty_table()

        def read(segment: range | None) -> pa.Table:
            if segment is None:
                return self.read(commit.tables[table], table)
            rows = self.segments.rows(segment, table, commit.sequence)
            return conformed(rows, ARCHIVED[table], MISSING_COLUMNS.get(table))

        return self._wherever(commit.sequence, read)

    def select(
        self,
        commits: range,
        table: str,
        where: pc.Expression | None = None,
        columns: list[str] | None = None,
    ) -> pa.Table:
        """Some rows and columns that some commits added to a table, in their order."""
        schema, columns = ARCHIVED[table], columns or ARCHIVED[table].names
        stored = for_files(schema, self.axis).append(COMMIT)
        sequence = pc.field(COMMIT.name)
        within = (sequence >= commits.start) & (sequence < commits.stop)

        def scan() -> pa.Table:
            parts = [stored.empty_table().select(columns)]
            for is_merged, files in groupby(self.files(commits, [table])[table], _is_merged):
                wanted = where if not is_merged else within if where is None else where & within
                parts.append(self.store.scan(list(files), stored, wanted, columns))
            return pa.concat_tables(parts)

        rows = despite_compaction([self.segments], scan)
        for name, value in MISSING_COLUMNS.get(table, {}).items():
            if name in rows.column_names and rows[name].null_count:
                filled = rows[name].fill_null(pa.scalar(value, schema.field(name).type))
                rows = rows.set_column(rows.column_names.index(name), name, filled)
        return rows.cast(pa.schema(map(schema.field, rows.column_names)))

    def files(self, commits: range, tables: list[str]) -> dict[str, list[str]]:
        """The files that hold some commits' rows, by table. A segment's may hold others' too.

        Read them within `despite_compaction`.
        """
        found, sequence = {table: [] for table in tables}, commits.start
        while sequence < commits.stop:
            if segment := self.segments.holding(sequence):
                held = self.segments.contents(segment).sizes
                files = {table: self.segments.file(segment, table) for table in held}
            else:
                files = self._published(sequence).tables
            for table in found.keys() & files.keys():
                found[table].append(files[table])
            sequence = segment.stop if segment else sequence + 1
        return found

    def read(self, file: str, table: str) -> pa.Table:
        """A file of one of the ARCHIVED tables, with its times as ticks again."""
        return self.store.read_table(file, ARCHIVED[table], MISSING_COLUMNS.get(table))

    def commit(self, sequence: int) -> Commit | None:
        """The published commit with a sequence number, if there is one."""

        def read(segment: range | None) -> Commit | None:
            if segment:
                file = self.segments.file(segment, MANIFESTS)
                data = self.segments.rows(segment, MANIFESTS, sequence)[0][0].as_py()
            else:
                data = self.store.read_whole(file := self.manifest_file(sequence))
            return Commit.decode(data, self.store.locate(file)) if data else None

        return self._wherever(sequence, read)

    def last(self) -> Commit | None:
        """The latest published commit."""
        return next(filter(None, map(self.commit, reversed(self.unmerged()))), None)

    def commits(self, last: Commit, start: int | None = None) -> Iterator[Commit]:
        """The commits up to `last`, from `start` or else from the oldest that is retained."""
        return map(
            self._published, range(last.start if start is None else start, last.sequence + 1)
        )

    def commits_from(self, last: Commit, window: int) -> Iterator[Commit]:
        """The commits up to `last` that can hold `window` or later windows."""
        return self.commits(last, self.since(last, window).start)

    def since(self, last: Commit, window: int) -> range:
        """The sequence numbers of `commits_from`, which are found sooner for a recent window."""

        def first_open(sequence: int) -> int:
            return self._published(sequence).progress.first_open

        for part in last.newest_first():
            if first_open(part.start) <= window:
                return range(
                    part.start + bisect_right(part, window, key=first_open), last.sequence + 1
                )
        return last.retained

    def manifest_files(self, commits: range) -> list[str]:
        """The files that make some commits visible, in order: manifests, and segments' JSON."""
        merged = [each for each in self.segments.known if each.start in commits]
        own = (each for each in commits if not self.segments.holding(each))
        markers = {each.start: f"{self.segments.folder(each)}.json" for each in merged}
        return [
            file for _, file in sorted((markers | {n: self.manifest_file(n) for n in own}).items())
        ]

    def unmerged(self) -> list[int]:
        """The commits that have manifests of their own, in order. The latest always does."""
        names = self.store.names(f"shard-{self.shard}/manifests")
        return sorted(int(name[:12]) for name in names if re.fullmatch(r"\d{12}\.json", name))

    def _published(self, sequence: int) -> Commit:
        if (commit := self.commit(sequence)) is None:
            lost = self.store.locate(self.manifest_file(sequence))
            raise StorageError(f"The archive has lost {lost}. Restore it from a backup.")
        return commit

    def _wherever(self, sequence: int, read: Callable[[range | None], _T]) -> _T:
        """Read from a commit's segment or its own files, and again if compaction has moved it."""
        while True:
            segment = self.segments.holding(sequence)
            try:
                found = despite_replacement(partial(read, segment))
                if found is not None or not self._has_moved(sequence, segment):
                    return found
            except StorageError:
                if not self._has_moved(sequence, segment):
                    raise

    def _has_moved(self, sequence: int, segment: range | None) -> bool:
        self.segments.refresh()
        return self.segments.holding(sequence) != segment

    def _delete(self, is_unwanted: Callable[[range], bool]) -> None:
        """Delete commits and segments, the oldest first, so that a later call can finish."""
        segments = filter(is_unwanted, self.segments.listed(whole=False))
        commits = filter(is_unwanted, (range(each, each + 1) for each in self.unmerged()))
        for unwanted in sorted([*segments, *commits], key=lambda each: each.stop):
            if len(unwanted) > 1:
                self.segments.delete(unwanted)
            else:
                self.store.delete_folder(self._folder(unwanted.start))
                self.store.delete(self.manifest_file(unwanted.start))

    def _files(self, sequence: int) -> list[str]:
        """The files of a commit, whoever wrote them, and the working files up to it."""
        folder, working = self._folder(sequence), self.store.names(self._working)
        return [
            *(f"{folder}/{name}" for name in self.store.names(folder)),
            *(
                f"{self._working}/{name}"
                for name in working
                if name[:12].isdecimal() and int(name[:12]) <= sequence
            ),
        ]

    @property
    def _working(self) -> str:
        return f"shard-{self.shard}/working"

    def _folder(self, sequence: int) -> str:
        return f"shard-{self.shard}/commits/{sequence:012}"


def _is_merged(file: str) -> bool:
    return "/segments/" in file
