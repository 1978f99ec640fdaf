"""Labels that wait until the stream's time has passed their dates."""

import numpy as np
import pyarrow as pa

from ...streams.records import columns
from ...streams.windowing.spec import FOREVER, WindowSpec
from ...streams.windowing.windower import WINDOWED, Windower, in_window_order, split_by_window


class LabelQueue:
    """A queue of labels in the order of `known_at`, kept by window so that adding is cheap.

    Attributes:
        earliest: The first label's `known_at`, or a number above every time.
    """

    def __init__(self, spec: WindowSpec) -> None:
        self.earliest = FOREVER
        self._windower = Windower(spec)
        self._by_window: dict[int, list[pa.Table]] = {}
        self._sorted: set[int] = set()

    def add(self, labels: pa.Table) -> None:
        """Add rows with the columns of the input `labels`."""
        for window, rows in split_by_window(self._windower.place("labels", labels)):
            self._by_window.setdefault(window, []).append(rows)
            self._sorted.discard(window)
            self.earliest = min(self.earliest, int(columns.array(rows, "known_at").min()))

    def take(self, before: int, most: int = FOREVER) -> pa.Table:
        """Remove the first labels that were known before a time. They are all of one window."""
        if self.earliest >= before:
            return WINDOWED["labels"].empty_table()
        window = self._windower.spec.index(self.earliest)
        rows = self._in_order(window)
        count = min(int(np.searchsorted(columns.array(rows, "known_at"), before)), most)
        self._by_window[window] = [rows[count:]]
        if count == len(rows):
            del self._by_window[window]
            self._sorted.discard(window)
        self.earliest = FOREVER
        if self._by_window:
            self.earliest = self._in_order(min(self._by_window))["known_at"][0].as_py()
        return rows[:count]

    def _in_order(self, window: int) -> pa.Table:
        if window not in self._sorted:
            rows = in_window_order("labels", pa.concat_tables(self._by_window[window]))
            self._by_window[window] = [rows]
            self._sorted.add(window)
        return self._by_window[window][0]
