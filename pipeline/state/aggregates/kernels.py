"""The loops that slide an aggregate's frame over each group's edges.

An edge's *frame* is the edges of its group that are less than `over` older, up to and including
itself. Each kernel fills in the `result` of a `Timeline`'s new rows, and marks the rows that are
`dropped`, which no later frame needs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....models.core.jit import kernel
from ..keys import Keys
from . import exact_sums


class Timeline(NamedTuple):
    """A window's edges, group by group, each group's after the oldest of its stored entries.

    Attributes:
        starts: [groups + 1]. Each group's first row, and then the number of rows.
        first_new: [groups]. Each group's first row that is an edge of this window.
        time: [rows]. It never falls within a group.
        value: [rows]. As in `Inputs`.
        counts: [rows]. As in `Inputs`.
        result: [rows]. The aggregate's value for each new row.
        dropped: [rows]. False at first.
    """

    starts: NDArray[np.int64]
    first_new: NDArray[np.int64]
    time: NDArray[np.int64]
    value: Keys
    counts: NDArray[np.bool_]
    result: NDArray[np.float64]
    dropped: NDArray[np.bool_]


@kernel
def slide_totals(
    rows: Timeline, over: int, count: NDArray[np.int64], digits: NDArray[np.int64], mean: bool
) -> None:
    """Sums or means or, if `digits` has no columns, counts. `count` and `digits` are updated."""
    number, summed = rows.value.view(np.float64), digits.shape[1] > 0
    for group in range(len(count)):
        oldest, total = rows.starts[group], digits[group]
        for row in range(rows.first_new[group], rows.starts[group + 1]):
            while rows.time[oldest] <= rows.time[row] - over:
                if rows.counts[oldest]:
                    count[group] -= 1
                    if summed:
                        exact_sums.add(total, -float(number[oldest]))
                rows.dropped[oldest] = True
                oldest += 1
            if rows.counts[row]:
                count[group] += 1
                if summed:
                    exact_sums.add(total, number[row])
            if not summed:
                rows.result[row] = count[group]
            elif count[group]:
                rows.result[row] = exact_sums.total(total) / (count[group] if mean else 1)


@kernel
def slide_distinct(
    rows: Timeline,
    over: int,
    count: NDArray[np.int64],
    value_of: NDArray[np.int64],
    last_time: NDArray[np.int64],
    never: int,
) -> None:
    """Counts of different values. `count` and `last_time` are updated.

    `value_of` numbers each row's (group, value), and `last_time` is when each of those last
    occurred. It becomes `never` when the value leaves the frame.
    """
    for group in range(len(count)):
        oldest = rows.starts[group]
        for row in range(rows.first_new[group], rows.starts[group + 1]):
            expired = rows.time[row] - over
            while rows.time[oldest] <= expired:
                if rows.counts[oldest] and last_time[value_of[oldest]] == rows.time[oldest]:
                    count[group] -= 1
                    last_time[value_of[oldest]] = never
                rows.dropped[oldest] = True
                oldest += 1
            if rows.counts[row]:
                count[group] += last_time[value_of[row]] <= expired
                last_time[value_of[row]] = rows.time[row]
            rows.result[row] = count[group]


@kernel
def slide_max(rows: Timeline, over: int) -> None:
    """Maxima, by a monotonic queue: a row is dropped once a later one is at least as large."""
    number, queue = rows.value.view(np.float64), np.empty(len(rows.time), np.int64)
    for group in range(len(rows.first_new)):
        head = tail = 0
        for row in range(rows.starts[group], rows.starts[group + 1]):
            if rows.counts[row]:
                while head < tail and number[queue[tail - 1]] <= number[row]:
                    tail -= 1
                    rows.dropped[queue[tail]] = True
                queue[tail] = row
                tail += 1
            while head < tail and rows.time[queue[head]] <= rows.time[row] - over:
                rows.dropped[queue[head]] = True
                head += 1
            if head < tail:
                rows.result[row] = number[queue[head]]
