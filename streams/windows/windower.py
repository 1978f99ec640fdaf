"""Files rows under their windows, and hands the windows over in order as they close."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .. import columns
from ..columns import INPUTS, TIME_COLUMN, Input
from .spec import NEVER, WindowSpec

WINDOWED: dict[Input, pa.Schema] = {
    kind: schema.append(pa.field("window", pa.int64())).append(pa.field("late", pa.bool_()))
    for kind, schema in columns.SCHEMAS.items()
}
_SMALL = 10_000  # rows


@dataclass(frozen=True, slots=True)
class Window:
    """A closed window's inputs, each sorted by (time, id, partition, offset)."""

    index: int
    edges: pa.Table
    nodes: pa.Table
    labels: pa.Table


class Windower:
    """The open windows. All windows before `first_open` are closed."""

    def __init__(self, spec: WindowSpec, first_open: int = NEVER) -> None:
        self.spec = spec
        self.first_open = first_open
        self.batches = 0
        self._open: dict[Input, dict[int, list[tuple[int, pa.Table]]]] = {
            kind: defaultdict(list) for kind in INPUTS
        }

    def place(
        self, kind: Input, rows: pa.Table, watermarks: NDArray[np.int64] | None = None
    ) -> pa.Table:
        """Give each row its `window`: its own or, if it is `late`, the oldest one still open.

        An edge is judged by `watermarks`, its own partition's, so that the order in which
        partitions are fetched cannot change the result.
        """
        own = self.spec.index(columns.array(rows, TIME_COLUMN[kind]))
        window = np.maximum(own, self.first_open)
        if watermarks is not None:
            window = np.maximum(window, self.spec.first_open(watermarks))
        arrays = [*rows.columns, pa.array(window), pa.array(window != own)]
        return pa.Table.from_arrays(arrays, schema=WINDOWED[kind])

    def add(self, kind: Input, placed: pa.Table) -> None:
        """Keep placed rows until their windows close. Rows of closed windows are passed over."""
        self.batches += 1
        for window, rows in split_by_window(placed):
            if window >= self.first_open:
                self._open[kind][window].append((self.batches, rows))

    def close(self, before: int) -> list[Window]:
        """Close all windows before `before`, and return those that hold anything."""
        self.first_open = max(self.first_open, before)
        due = {window for kind in INPUTS for window in self._open[kind] if window < before}
        return [
            Window(window, *(self._take(kind, window) for kind in INPUTS)) for window in sorted(due)
        ]

    def oldest(self) -> int | None:
        """The oldest open window that holds anything."""
        return min((window for kind in INPUTS for window in self._open[kind]), default=None)

    def holding(self, kind: Input) -> list[int]:
        """The open windows that hold rows of a kind, in order."""
        return sorted(self._open[kind])

    def count(self, kind: Input) -> int:
        return sum(len(rows) for each in self._open[kind].values() for _, rows in each)

    def open_rows(self, kind: Input, after_batch: int = 0) -> pa.Table:
        """The rows of open windows that were added after `batches` stood at `after_batch`."""
        chunks = self._open[kind].values()
        return _concat(kind, [rows for each in chunks for n, rows in each if n > after_batch])

    def compact(self) -> None:
        """Join small batches, each of which costs kilobytes. They all count as old from now on."""
        for kind in INPUTS:
            for chunks in self._open[kind].values():
                if len(small := [rows for _, rows in chunks if len(rows) < _SMALL]) > 1:
                    chunks[:] = [each for each in chunks if len(each[1]) >= _SMALL]
                    chunks.append((0, pa.concat_tables(small).combine_chunks()))

    def _take(self, kind: Input, window: int) -> pa.Table:
        rows = _concat(kind, [rows for _, rows in self._open[kind].pop(window, [])])
        order = (TIME_COLUMN[kind], "id", "partition", "offset")
        return rows.sort_by([(name, "ascending") for name in order])


def split_by_window(rows: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    """Group rows by their `window` column, keeping their order within each window."""
    window = columns.array(rows, "window")
    if np.any(window[1:] < window[:-1]):
        order = np.argsort(window, kind="stable")
        rows, window = rows.take(order), window[order]
    windows, starts, counts = np.unique(window, return_index=True, return_counts=True)
    for index, start, count in zip(windows.tolist(), starts, counts, strict=True):
        yield index, rows.slice(start, count)


def _concat(kind: Input, tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables) if tables else WINDOWED[kind].empty_table()
