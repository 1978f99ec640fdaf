"""The table `decisions`, which servers write beside the shards.

decisions/<time>-<server>.parquet           a finished file, named after its first decision
decisions/growing/<time>-<server>.parquet   the same file until then

A server replaces its growing file every second. A read by ranges could mix two of its versions,
so it is kept small, and is only ever read whole.
"""

import uuid
from collections.abc import Container, Iterator
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..migration.records import MISSING_COLUMNS
from .archive import Archive
from .store import ParquetBuffer, conformed, despite_replacement
from .tables import DECISIONS, for_files

_FOLDER, _GROWING = "decisions", "decisions/growing"
HELD = pc.field("action") != "allow"  # the decisions that wait for an analyst
_MISSING = MISSING_COLUMNS["edges"]
_TIME = "%Y%m%dT%H%M%S%f"
HELD_DECISIONS = pa.schema(each for each in DECISIONS if each.name not in ("inputs", "aggregates"))


def file_name(first: datetime, server: str) -> str:
    """The name of a server's file, given the time at which it made the first decision there."""
    return f"{first:{_TIME}}-{server}.parquet"


class DecisionFiles:
    """Reads, writes and expires the files of the table `decisions`."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._store = archive, archive.store
        self._schema = for_files(DECISIONS, archive.axis)

    def buffer(self) -> ParquetBuffer:
        """Where to encode a file for `write` bit by bit."""
        return ParquetBuffer(self._schema)

    def write(self, name: str, rows: pa.Table | bytes, *, finished: bool = True) -> None:
        """Write a file, whole or not at all. One that is `finished` replaces its growing one."""
        file, draft = f"{_FOLDER if finished else _GROWING}/{name}", f"{uuid.uuid4().hex}.draft"
        content = rows if isinstance(rows, bytes) else rows.cast(self._schema)
        self._store.write_whole(file, content, f"{_FOLDER}/{draft}")
        if finished:
            self._store.delete(f"{_GROWING}/{name}")

    def resume(self, name: str) -> int:
        """Complete a `write` that had finished a file, and return its rows, or 0 if none had."""
        if not self._store.exists(file := f"{_FOLDER}/{name}"):
            return 0
        self._store.delete(f"{_GROWING}/{name}")
        with self._store.parquet(file) as parquet:
            return parquet.metadata.num_rows

    def dataset(self) -> Any:
        """The table as an Arrow dataset, with times as users' tools want them."""
        import pyarrow.dataset as ds  # which is slow to import

        finished, growing = self._view()
        return ds.dataset([self._store.dataset(finished, self._schema), ds.dataset(growing)])

    def select(self, where: pc.Expression, columns: list[str]) -> pa.Table:
        """Some rows and columns, with times as ticks."""
        finished, growing = self._view()
        rows = despite_replacement(lambda: self._store.scan(finished, self._schema, where, columns))
        rows = pa.concat_tables([rows, growing.filter(where).select(columns)])
        return rows.cast(pa.schema(map(DECISIONS.field, columns)))

    def held(self, known: Container[str]) -> tuple[pa.Table, list[str]]:
        """The `HELD` rows, without their inputs, that are not in some `known` finished files.

        Returns:
            The rows, with times as ticks, and the other finished files.
        """
        finished, growing = self._view()
        new, names = [file for file in finished if file not in known], HELD_DECISIONS.names
        rows = despite_replacement(lambda: self._store.scan(new, self._schema, HELD, names))
        return pa.concat_tables([rows, growing.filter(HELD).select(names)]).cast(
            HELD_DECISIONS
        ), new

    def tables(
        self, begun_by: datetime | None = None, columns: list[str] | None = None
    ) -> Iterator[tuple[str, pa.Table]]:
        """Each of `files`, with its rows. A file may come both as growing and as finished."""
        for file, rows in self._growing(begun_by).items():
            yield file, rows.select(columns or rows.column_names)
        for file in self._listed(_FOLDER, begun_by):
            yield file, self._store.scan([file], self._schema, None, columns)

    def expire(self) -> None:
        """Delete the oldest files, whose windows retention has removed from every shard."""
        commits = [last for shard in self._archive.shards() if (last := shard.last())]
        if not (commits and all(each.base for each in commits)):
            return
        retained = pc.field("window") >= min(each.base.first_open for each in commits if each.base)
        for file, rows in self._growing().items():  # of a server whose disk was lost
            if not len(rows.filter(retained)):
                self._store.delete(file)
        for file in self._listed(_FOLDER):
            if len(self._store.scan([file], self._schema, retained, ["window"])):
                return
            self._store.delete(file)

    def names(self) -> dict[str, bool]:
        """Each file's name, the oldest first, and whether it is finished."""
        found = {file.rpartition("/")[2]: not file.startswith(_GROWING) for file in self.files()}
        return dict(sorted(found.items()))

    def read(self, name: str, *, finished: bool) -> pa.Table | None:
        """A file's `HELD_DECISIONS` columns, with times as ticks. None if it no longer grows."""
        names = HELD_DECISIONS.names
        if finished:
            rows = self._store.scan([f"{_FOLDER}/{name}"], self._schema, None, names)
        elif (rows := self._store.read_whole_table(f"{_GROWING}/{name}")) is None:
            return None
        return conformed(rows, HELD_DECISIONS if finished else DECISIONS, _MISSING).select(names)

    def files(self) -> list[str]:
        return self._listed(_GROWING) + self._listed(_FOLDER)

    def delete_drafts(self) -> None:
        """Delete what killed servers have left. A live one would write its file again."""
        for name in self._store.names(_FOLDER):
            if name.endswith(".draft"):
                self._store.delete(f"{_FOLDER}/{name}")

    def _view(self) -> tuple[list[str], pa.Table]:
        """The finished files, and the rows that are in none of them."""
        # In this order, a file that is finished meanwhile is not missed.
        growing, finished = self._growing(), self._listed(_FOLDER)
        parts = [
            rows for at, rows in growing.items() if at.replace(_GROWING, _FOLDER) not in finished
        ]
        rows = pa.concat_tables([self._schema.empty_table(), *parts], promote_options="default")
        return finished, rows.cast(self._schema)

    def _growing(self, begun_by: datetime | None = None) -> dict[str, pa.Table]:
        found = {
            file: self._store.read_whole_table(file) for file in self._listed(_GROWING, begun_by)
        }
        return {
            file: conformed(rows, self._schema, _MISSING)
            for file, rows in found.items()
            if rows is not None
        }

    def _listed(self, folder: str, begun_by: datetime | None = None) -> list[str]:
        last = f"{begun_by:{_TIME}}~" if begun_by else "~"
        names = sorted(self._store.names(folder))
        return [f"{folder}/{name}" for name in names if name.endswith(".parquet") and name < last]
