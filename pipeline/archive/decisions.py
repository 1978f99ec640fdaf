"""The table `decisions`, which servers write beside the shards: decisions/<time>-<server>.parquet

A server may write a file again with more rows, and does so whole or not at all.
"""

import uuid
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .archive import Archive
from .tables import DECISIONS, for_files

_FOLDER = "decisions"
_TIME = "%Y%m%dT%H%M%S%f"


class DecisionFiles:
    """Reads, writes and expires the files of the table `decisions`."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._store = archive, archive.store
        self._schema = for_files(DECISIONS, archive.axis)

    def write(self, first: datetime, server: str, rows: pa.Table) -> None:
        """Write a server's decisions from the one that it made at the time `first`."""
        file = f"{_FOLDER}/{first:{_TIME}}-{server}.parquet"
        self._store.write_whole(
            file, rows.cast(self._schema), f"{_FOLDER}/{uuid.uuid4().hex}.draft"
        )

    def dataset(self) -> Any:
        """The table as an Arrow dataset, with times as users' tools want them."""
        return self._store.dataset(self.files(), self._schema)

    def select(self, where: pc.Expression, columns: list[str]) -> pa.Table:
        """Some rows and columns, with times as ticks."""
        rows = self._store.scan(self.files(), self._schema, where, columns)
        return rows.cast(pa.schema(map(DECISIONS.field, columns)))

    def expire(self) -> None:
        """Delete the oldest files, whose windows retention has removed from every shard."""
        commits = [last for shard in self._archive.shards() if (last := shard.last())]
        if not (commits and all(each.base for each in commits)):
            return
        retained = pc.field("window") >= min(each.base.first_open for each in commits if each.base)
        for file in self.files():
            if len(self._store.scan([file], self._schema, retained, ["window"])):
                return
            self._store.delete(file)

    def files(self, begun_by: datetime | None = None) -> list[str]:
        """The table's files, or those whose first decision was made by some time."""
        last = f"{begun_by:{_TIME}}~" if begun_by else "~"
        names = sorted(self._store.names(_FOLDER))
        return [f"{_FOLDER}/{name}" for name in names if name.endswith(".parquet") and name < last]

    def delete_drafts(self) -> None:
        """Delete what killed servers have left. A live one would write its file again."""
        for name in self._store.names(_FOLDER):
            if name.endswith(".draft"):
                self._store.delete(f"{_FOLDER}/{name}")
