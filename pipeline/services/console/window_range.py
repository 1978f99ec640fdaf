"""A range of windows that a page reads, short enough to stay quick whatever the archive's size."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from ...archive import ACTIVITY_COLUMNS, ARCHIVED, Archive, updated, updates_of
from .queries import SqlCursor

MOST_EDGES = 5_000_000  # that one read passes over

# The latest windows between two that hold so many edges, or the one latest if that holds more.
_LATEST = """
SELECT min("window") AS first, max("window") AS last FROM (
    SELECT "window", sum(sum(edges)) OVER (ORDER BY "window" DESC) - sum(edges) AS passed
    FROM windows WHERE "window" BETWEEN $first AND $last GROUP BY "window"
) WHERE passed < $edges
"""
_COMMITS = """
SELECT shard, min(sequence) AS start, max(sequence) + 1 AS stop FROM (
    FROM commits QUALIFY first_open > $first
        AND coalesce(lag(first_open) OVER (PARTITION BY shard ORDER BY sequence), $last) <= $last
) GROUP BY shard
"""


@dataclass(frozen=True, slots=True)
class WindowRange:
    """A run of closed windows, from the `first` to the `last`. It may be empty."""

    first: int
    last: int

    @classmethod
    def within(cls, cursor: SqlCursor, first: int, last: int) -> Self:
        """The latest of the windows from `first` to `last` that one read may pass over."""
        found = cursor.row(_LATEST, first=first, last=last, edges=MOST_EDGES)
        return cls(0, -1) if found["first"] is None else cls(**found)

    def __bool__(self) -> bool:
        return self.first <= self.last

    @property
    def rows(self) -> pc.Expression:
        return (pc.field("window") >= self.first) & (pc.field("window") <= self.last)

    def commits(self, cursor: SqlCursor) -> dict[int, range]:
        """The commits of each shard that closed any of the windows."""
        found = cursor.rows(_COMMITS, first=self.first, last=self.last) if self else []
        return {each["shard"]: range(each["start"], each["stop"]) for each in found}

    def select(
        self,
        cursor: SqlCursor,
        archive: Archive,
        table: str,
        columns: list[str],
        where: pc.Expression | None = None,
    ) -> pa.Table:
        """Some columns of the windows' rows in an archived table, from every shard."""
        wanted = self.rows if where is None else self.rows & where
        parts = (
            archive.for_shard(shard).select(commits, table, wanted, columns)
            for shard, commits in self.commits(cursor).items()
        )
        return pa.concat_tables([ARCHIVED[table].empty_table().select(columns), *parts])


def payments_in(
    cursor: SqlCursor, archive: Archive, reach: WindowRange, where: pc.Expression
) -> pa.Table:
    """The `ACTIVITY_COLUMNS` and the `shard` of some windows' matching payments, as they stand."""
    parts = [with_shard(ARCHIVED["edges"].empty_table().select(ACTIVITY_COLUMNS), 0)]
    for shard, commits in reach.commits(cursor).items():
        rows = archive.for_shard(shard).select(
            commits, "edges", where & reach.rows, ACTIVITY_COLUMNS
        )
        rows = as_they_stand(cursor, archive.for_shard(shard), commits.start, rows)
        parts.append(with_shard(rows, shard))
    return pa.concat_tables(parts)


def as_they_stand(cursor: SqlCursor, shard: Archive, first: int, payments: pa.Table) -> pa.Table:
    """Some payments, with the updates that the commits from the `first` on have for them."""
    stop = cursor.row(
        "SELECT max(sequence) + 1 AS n FROM commits WHERE shard = $shard", shard=shard.shard
    )
    return updated(payments, updates_of(payments, shard, range(first, stop["n"] or 0)))


def with_shard(rows: pa.Table, shard: int) -> pa.Table:
    return rows.append_column("shard", pa.repeat(shard, len(rows)))
