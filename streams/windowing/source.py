"""The interface of a finite stream, which commands train on, score and replay."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..records import INPUTS, TIME_COLUMN, Input, columns
from .windower import Window, Windower, WindowSpec


class Source(ABC):
    """A finite stream of edges, node records and labels: a dataset, or a user's file.

    Attributes:
        name: Its name in messages.
        classes: The number of classes. With more than two, a label is a class's number and its date
            means nothing, and only `evaluate` accepts the source.
        own_ids: False if the edges' ids were made up, so that a topic would know them by others.
    """

    name: str
    classes: int = 2
    own_ids: bool = True

    @property
    @abstractmethod
    def bounds(self) -> tuple[int, int]:
        """The times of the first and the last edge or node record, in ticks."""

    @abstractmethod
    def count(self, kind: Input) -> int: ...

    @abstractmethod
    def rows(self, kind: Input) -> Iterator[pa.Table]:
        """The records of one input, a table at a time, in time order."""

    def undated_labels(self) -> Iterator[pa.Table]:
        """Labels on accounts, with a null `known_at`. They are no part of the stream."""
        return iter(())

    def span(self, spec: WindowSpec) -> range:
        """The windows from the first edge or node to the last, empty ones included."""
        first, last = self.bounds
        return range(spec.index(first), spec.index(last) + 1)

    def windows(self, spec: WindowSpec) -> Iterator[Window]:
        """The windows that a worker would close on this stream, then those of its last labels."""
        windower, cursors = Windower(spec), [Cursor(kind, self.rows(kind)) for kind in INPUTS]
        while times := [time for each in cursors if (time := each.next_time()) is not None]:
            following = spec.index(min(times)) + 1
            for cursor in cursors:
                for rows in cursor.before(spec.start(following)):
                    windower.add(cursor.kind, windower.place(cursor.kind, rows))
            yield from windower.close(following)


class Cursor:
    """A read position in one input of a source, whose tables come in time order."""

    def __init__(self, kind: Input, parts: Iterator[pa.Table]) -> None:
        self.kind: Input = kind
        self._parts = parts
        self._rows, self._times = columns.SCHEMAS[kind].empty_table(), np.empty(0, np.int64)

    def next_time(self, after: int = 0) -> int | None:
        """The time of the next record, or None at the end.

        With `after`, it looks so many records further on, but not past the current table.
        """
        while not len(self._times) and (rows := next(self._parts, None)) is not None:
            self._rows, self._times = rows, columns.array(rows, TIME_COLUMN[self.kind])
        return int(self._times[: after + 1][-1]) if len(self._times) else None

    def before(self, ticks: int) -> Iterator[pa.Table]:
        """Take the records that are dated before `ticks`."""
        while (time := self.next_time()) is not None and time < ticks:
            count = int(np.searchsorted(self._times, ticks))
            taken = self._rows.slice(0, count)
            self._rows, self._times = self._rows.slice(count), self._times[count:]
            yield taken
