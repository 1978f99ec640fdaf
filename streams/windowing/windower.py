"""Windows: their boundaries, and the `Windower` that holds their rows until they close."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..records import INPUTS, SIDE_INPUTS, TIME_COLUMN, Input, columns

_Ticks = TypeVar("_Ticks", int, NDArray[np.int64])

# NEVER is before every time and every window, and FOREVER is after them all. Both are far enough
# from int64's limits to do sums with.
NEVER = -(2**62)
FOREVER = 2**62


@dataclass(frozen=True, slots=True)
class WindowSpec:
    """Tumbling windows, in ticks: window `k` is `[origin + k·length, origin + (k+1)·length)`.

    A window stays open until the watermark is `grace` past its end.
    """

    length: int
    origin: int = 0
    grace: int = 0

    def index(self, time: _Ticks) -> _Ticks:
        """The window that contains a time."""
        return (time - self.origin) // self.length

    def start(self, window: int) -> int:
        return self.origin + window * self.length

    def first_open(self, watermark: _Ticks) -> _Ticks:
        """The oldest window whose end plus grace `watermark` has not reached."""
        return self.index(watermark - self.grace)

    def next_close(self, watermark: int) -> int:
        """The lowest watermark that closes one more window than `watermark` does."""
        return self.start(self.first_open(watermark) + 1) + self.grace

    def count(self, span: int) -> int:
        """The number of windows that it takes to cover `span` ticks."""
        return -(-span // self.length)


WINDOWED: dict[Input, pa.Schema] = {
    kind: schema.append(pa.field("window", pa.int64())).append(pa.field("late", pa.bool_()))
    for kind, schema in columns.SCHEMAS.items()
}
_SMALL_BATCH_ROWS = 10_000
_MAX_SMALL_BATCHES = 32  # each batch costs kilobytes, however few rows it has
# Labels and node records (the side inputs) that are ahead of the edges can be spilled to files.
# About this many rows of each stay in memory after a spill, and about this many go in each file.
SPILL_ROWS = 100_000
_BATCH_OVERHEAD_ROWS = 50  # an Arrow table's own memory, counted in rows


@dataclass(frozen=True, slots=True)
class Window:
    """A closed window's inputs, each sorted by (time, id, partition, offset)."""

    index: int
    edges: pa.Table
    nodes: pa.Table
    labels: pa.Table

    @classmethod
    def empty(cls, index: int) -> Self:
        return cls(index, **{kind: schema.empty_table() for kind, schema in WINDOWED.items()})


@dataclass(slots=True)
class _Batches:
    """One open window's rows of one input, split by whether a commit has saved them."""

    saved: list[pa.Table] = field(default_factory=list)
    unsaved: list[pa.Table] = field(default_factory=list)

    @property
    def tables(self) -> list[pa.Table]:
        return self.saved + self.unsaved

    @property
    def weight(self) -> int:
        """The memory that the batches take, counted in rows."""
        return sum(len(rows) + _BATCH_OVERHEAD_ROWS for rows in self.tables)


class Windower:
    """The open windows of one graph, with their rows.

    Labels and node records may run far ahead of the edges, or a shard may have no edges at all.
    Their windows cannot close, since edges for them may still come. So the owner can `spill` such
    rows to files, and `unspill` them when their windows are due.

    Attributes:
        first_open: The oldest open window. All earlier ones are closed.
        keep_through: The last window that is never spilled. By default, none is spilled. `Intake`
            sets it to the watermark's window.
        spilled: The name of each spilled file, and the oldest window that has rows in it. On
            recovery, `checkpoints/pending_commit.py` sets it from the last commit.
    """

    def __init__(self, spec: WindowSpec, first_open: int = NEVER) -> None:
        self.spec = spec
        self.first_open = first_open
        self.keep_through = FOREVER
        self.spilled: dict[str, int] = {}
        self._open: dict[Input, dict[int, _Batches]] = {
            kind: defaultdict(_Batches) for kind in INPUTS
        }

    def place(
        self,
        kind: Input,
        rows: pa.Table,
        watermarks: NDArray[np.int64] | None = None,
        earliest: NDArray[np.int64] | None = None,
    ) -> pa.Table:
        """Add the columns `window` and `late`. A late row goes to the oldest open window.

        Args:
            kind: The input.
            rows: The decoded records.
            watermarks: For each edge, its own partition's watermark before it. Lateness depends on
                these, so that the order in which partitions are fetched cannot change it.
            earliest: For each edge, a window before which it cannot be.
        """
        own = self.spec.index(columns.array(rows, TIME_COLUMN[kind]))
        window = np.maximum(own, self.first_open)
        if watermarks is not None:
            window = np.maximum(window, self.spec.first_open(watermarks))
        if earliest is not None:
            window = np.maximum(window, earliest)
        arrays = [*rows.columns, pa.array(window), pa.array(window != own)]
        return pa.Table.from_arrays(arrays, schema=WINDOWED[kind])

    def add(self, kind: Input, placed: pa.Table) -> None:
        """Keep rows from `place` until their windows close. Rows of closed windows are dropped."""
        for window, rows in split_by_window(placed):
            if window >= self.first_open:
                batches = self._open[kind][window]
                batches.unsaved = _compact([*batches.unsaved, rows])

    def close(self, before: int) -> list[Window]:
        """Close all windows before `before`, and return those that hold anything.

        It stops at the first window that has spilled rows.
        """
        before = min(before, self.first_spilled)
        self.first_open = max(self.first_open, before)
        windows = self.peek(before)
        for window, kind in product(windows, INPUTS):
            self._open[kind].pop(window.index, None)
        return windows

    def peek(self, before: int = FOREVER) -> list[Window]:
        """The windows that `close` would return, which stay open."""
        due = {window for kind in INPUTS for window in self._open[kind] if window < before}
        return [Window(n, **{kind: self._sorted(kind, n) for kind in INPUTS}) for n in sorted(due)]

    def oldest(self) -> int | None:
        """The oldest open window that holds anything."""
        return min((window for kind in INPUTS for window in self._open[kind]), default=None)

    def windows_with(self, kind: Input) -> list[int]:
        """The open windows that hold rows of an input, in order."""
        return sorted(self._open[kind])

    def count(self, kind: Input) -> int:
        """The number of an input's rows that are in memory."""
        return sum(len(rows) for each in self._open[kind].values() for rows in each.tables)

    def open_rows(self, kind: Input) -> pa.Table:
        return _concat(kind, [rows for each in self._open[kind].values() for rows in each.tables])

    def unsaved_rows(self, kind: Input) -> pa.Table:
        """The open rows that have been added since `mark_saved`."""
        return _concat(kind, [rows for each in self._open[kind].values() for rows in each.unsaved])

    def mark_saved(self) -> None:
        for batches in (each for kind in INPUTS for each in self._open[kind].values()):
            batches.saved, batches.unsaved = _compact(batches.tables), []

    @property
    def first_spilled(self) -> int:
        """The oldest window that has spilled rows, or a number above every window."""
        return min(self.spilled.values(), default=FOREVER)

    @property
    def must_spill(self) -> bool:
        """Whether `spill` has anything to move."""
        return any(map(self._excess, SIDE_INPUTS))

    def spill(self, kind: Input, write: Callable[[pa.Table], str]) -> list[str]:
        """Move the rows that are furthest ahead out of memory, if there are too many.

        Args:
            kind: The input. Edges are never spilled: their partitions are paused instead.
            write: Stores a table, and returns the name of its file.

        Returns:
            The names of the new files.
        """
        files = []
        for windows in self._excess(kind):
            tables = [rows for window in windows for rows in self._open[kind].pop(window).tables]
            files.append(write(_concat(kind, tables)))
            self.spilled[files[-1]] = windows[0]
        return files

    def next_spilled(self) -> str:
        """The spilled file that is needed first."""
        return min(self.spilled, key=self.spilled.__getitem__)

    def unspill(self, file: str, kind: Input, rows: pa.Table) -> None:
        """Take back the rows of a spilled file. They count as unsaved."""
        self.add(kind, rows)
        del self.spilled[file]

    def _excess(self, kind: Input) -> list[list[int]]:
        """The windows to spill, grouped by file. The nearest stay, as they are needed first."""
        if kind not in SIDE_INPUTS:
            return []
        last_kept = max(self.first_open, min(self.keep_through, self.first_spilled))
        groups: dict[int, list[int]] = defaultdict(list)
        weight = 0
        for window in sorted(each for each in self._open[kind] if each > last_kept):
            weight += self._open[kind][window].weight
            if weight > SPILL_ROWS:
                groups[(weight - 1) // SPILL_ROWS].append(window)
        # Wait until there is a whole file's worth to spill, beyond the rows that stay.
        return list(groups.values()) if weight >= 2 * SPILL_ROWS else []

    def _sorted(self, kind: Input, window: int) -> pa.Table:
        return in_window_order(kind, _concat(kind, self._open[kind].get(window, _Batches()).tables))


def in_window_order(kind: Input, rows: pa.Table) -> pa.Table:
    """Sort rows as a window has them: by time, id, partition and offset."""
    if not len(rows):
        return rows
    order = (TIME_COLUMN[kind], "id", "partition", "offset")
    return rows.combine_chunks().sort_by([(name, "ascending") for name in order])


def split_by_window(rows: pa.Table, by: Any = None) -> Iterator[tuple[int, pa.Table]]:
    """Group rows by their `window`, or `by` another such column, in their order within each."""
    window = columns.array(rows, "window") if by is None else np.asarray(by)
    if np.any(window[1:] < window[:-1]):
        order = np.argsort(window, kind="stable")
        rows, window = rows.take(order), window[order]
    windows, starts, counts = np.unique(window, return_index=True, return_counts=True)
    for index, start, count in zip(windows.tolist(), starts, counts, strict=True):
        yield index, rows.slice(start, count)


def _compact(batches: list[pa.Table]) -> list[pa.Table]:
    """Merge the small batches into one, if there are too many of them."""
    small = [rows for rows in batches if len(rows) < _SMALL_BATCH_ROWS]
    if len(small) <= _MAX_SMALL_BATCHES:
        return batches
    large = [rows for rows in batches if len(rows) >= _SMALL_BATCH_ROWS]
    return [*large, pa.concat_tables(small).combine_chunks()]


_NO_ROWS = {kind: schema.empty_table() for kind, schema in WINDOWED.items()}


def _concat(kind: Input, tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables) if tables else _NO_ROWS[kind]
