"""Labels that wait until the stream's time has passed their dates."""

from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...streams.records import columns
from ...streams.windowing.spec import FOREVER, WindowSpec
from ...streams.windowing.windower import WINDOWED, Windower, in_window_order


class _Run(NamedTuple):
    """What is left of labels that were added together. Runs sort by their first two fields.

    Attributes:
        earliest: The first label's `known_at`.
        number: Counts the runs, so that of two labels with one date the one added first leads.
    """

    earliest: int
    number: int
    known_at: NDArray[np.int64]
    rows: pa.Table


class LabelQueue:
    """A queue of labels in the order of `known_at`, as a heap of sorted runs.

    Adding or taking some labels costs in proportion to their number, however many others wait.

    Attributes:
        earliest: The first label's `known_at`, or a number above every time.
    """

    def __init__(self, spec: WindowSpec) -> None:
        self.earliest = FOREVER
        self._spec, self._numbers = spec, count()
        self._runs: list[_Run] = []

    def add(self, labels: pa.Table) -> None:
        """Add rows with the columns of the input `labels`."""
        if len(labels):
            rows = in_window_order("labels", Windower(self._spec).place("labels", labels))
            self._push(next(self._numbers), columns.array(rows, "known_at"), rows)

    def take(self, before: int, most: int) -> pa.Table:
        """Remove the first labels that were known before a time."""
        taken = [WINDOWED["labels"].empty_table()]
        while most and self.earliest < before:
            run, until = heappop(self._runs), before
            if self._runs:  # up to the first label of the next run
                following = self._runs[0]
                until = min(before, following.earliest + (run.number < following.number))
            size = min(int(run.known_at.searchsorted(until)), most)
            taken.append(run.rows.slice(0, size))
            self._push(run.number, run.known_at[size:], run.rows.slice(size))
            most -= size
        return in_window_order("labels", pa.concat_tables(taken))

    def _push(self, number: int, known_at: NDArray[np.int64], rows: pa.Table) -> None:
        if len(known_at):
            heappush(self._runs, _Run(int(known_at[0]), number, known_at, rows))
        self.earliest = self._runs[0].earliest if self._runs else FOREVER
