"""One shard's part of the archive.

    shard-0/manifests/<sequence>.json                    a commit; readers follow these only
    shard-0/commits/<sequence>/<table>-<writer>.parquet  that commit's rows
    shard-0/working/<sequence>-<writer>-<name>           what the worker needs to go on

Each writer has a name of its own, so one that has been fenced cannot overwrite another's files.
"""

import re
import uuid
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ...streams.errors import StorageError
from ...streams.records.times import TimeAxis
from .commit import Commit
from .store import Store
from .tables import ADDED, ARCHIVED, for_files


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
        manifest, sequence = self._manifest(commit.sequence), commit.sequence
        if not self.store.exists(manifest):
            temporary = self.working_file(sequence, "manifest.json")
            self.store.write_whole(manifest, commit.encode(), temporary)
        elif self.commit(sequence) != commit:
            raise StorageError(
                f"{self.store.locate(manifest)} was written by somebody else. Each stream needs a "
                "storage.archive of its own, and a backfill must run alone."
            )
        # The working files that it replaces, and those of writers that died or were fenced.
        named = {*commit.tables.values(), *commit.working_files, *commit.unfinished}
        for file in set(self._files(sequence)) - named:
            self.store.delete(file)
        if commit.start and self.store.exists(self._manifest(commit.start - 1)):
            for expired in (each for each in self._sequences() if each < commit.start):
                self.store.delete_folder(self._folder(expired))
                self.store.delete(self._manifest(expired))

    def rows(self, commit: Commit, table: str) -> pa.Table:
        """What a commit added to a table."""
        file = commit.tables.get(table)
        return self.read(file, table) if file else ARCHIVED[table].empty_table()

    def select(
        self,
        files: list[str],
        table: str,
        where: pc.Expression | None = None,
        columns: list[str] | None = None,
    ) -> pa.Table:
        """Some rows and columns of a table's files, in their order."""
        schema = ARCHIVED[table]
        rows = self.store.scan(files, for_files(schema, self.axis), where, columns)
        for name, value in ADDED.get(table, {}).items():
            if name in rows.column_names and rows[name].null_count:
                filled = rows[name].fill_null(pa.scalar(value, schema.field(name).type))
                rows = rows.set_column(rows.column_names.index(name), name, filled)
        return rows.cast(pa.schema(map(schema.field, rows.column_names)))

    def read(self, file: str, table: str) -> pa.Table:
        """A file of one of the ARCHIVED tables, with its times as ticks again."""
        return self.store.read_table(file, ARCHIVED[table], ADDED.get(table))

    def commit(self, sequence: int) -> Commit | None:
        """The published commit with a sequence number, if there is one."""
        manifest = self._manifest(sequence)
        if not self.store.exists(manifest):
            return None
        return Commit.decode(self.store.read_bytes(manifest), self.store.locate(manifest))

    def last(self) -> Commit | None:
        """The latest published commit. It lists every manifest, so it is not for hot paths."""
        sequences = self._sequences()
        return self.commit(sequences[-1]) if sequences else None

    def commits(self, last: Commit, start: int | None = None) -> Iterator[Commit]:
        """The commits up to `last`, from `start` or else from the oldest that is retained."""
        for sequence in range(last.start if start is None else start, last.sequence + 1):
            if (commit := self.commit(sequence)) is None:
                lost = self.store.locate(self._manifest(sequence))
                raise StorageError(f"The archive has lost {lost}. Restore it from a backup.")
            yield commit

    def commits_from(self, last: Commit, window: int) -> Iterator[Commit]:
        """The commits up to `last` that can hold `window` or later windows."""

        def first_open(sequence: int) -> int:
            return next(self.commits(last, sequence)).progress.first_open

        sequences = range(last.start, last.sequence + 1)
        return self.commits(last, last.start + bisect_right(sequences, window, key=first_open))

    def _sequences(self) -> list[int]:
        names = self.store.names(f"shard-{self.shard}/manifests")
        return sorted(int(name[:12]) for name in names if re.fullmatch(r"\d{12}\.json", name))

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

    def _manifest(self, sequence: int) -> str:
        return f"shard-{self.shard}/manifests/{sequence:012}.json"
