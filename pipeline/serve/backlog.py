"""Merges the edges of several partitions by time, while a server is behind."""

from collections.abc import Collection, Hashable

import pyarrow as pa
import pyarrow.compute as pc

from ...streams.records import columns
from ...streams.windowing.spec import FOREVER, NEVER
from ...streams.windowing.windower import in_window_order

_MOST_ROWS = 200_000  # that wait for one partition, before those that are ahead of it are paused


class Backlog:
    """Edges that wait until every source that is behind has passed their times."""

    def __init__(self) -> None:
        self._rows: dict[int, list[pa.Table]] = {}
        self._latest: dict[Hashable, int] = {}

    def add(self, shard: int, edges: pa.Table, source: Hashable = None) -> None:
        if len(edges):
            self._rows.setdefault(shard, []).append(edges.select(columns.SCHEMAS["edges"].names))
            self._latest[source] = edges["time"][-1].as_py()

    def release(self, behind: Collection[Hashable]) -> dict[int, pa.Table]:
        """Take each shard's edges that no source which is `behind` can still precede, in order."""
        reached, released = self._reached(behind), {}
        for shard in list(self._rows) if reached > NEVER else ():
            rows, due = pa.concat_tables(self._rows.pop(shard)), pc.field("time") < reached
            if behind:
                rows, later = rows.filter(due), rows.filter(~due)
                self._rows |= {shard: [later]} if len(later) else {}
            if len(rows):
                released[shard] = in_window_order("edges", rows)
        return released

    def too_far_ahead(self, behind: Collection[Hashable], sources: Collection[Hashable]) -> list:
        """Those of some `sources` that must wait for the others, to bound the memory."""
        if sum(len(rows) for each in self._rows.values() for rows in each) < _MOST_ROWS:
            return []
        reached = self._reached(behind)
        return [each for each in sources if self._latest.get(each, NEVER) > reached]

    def _reached(self, behind: Collection[Hashable]) -> int:
        return min((self._latest.get(each, NEVER) for each in behind), default=FOREVER)
