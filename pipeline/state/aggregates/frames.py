"""The one kernel that computes an aggregate, for a window's edges or for a single request.

An edge's *frame* is the edges of its group that have come so far, are dated no later than it, and
are less than `over` older. Time is cut into blocks of `over`, so a frame is the end of one block
and the start of the next. Each is one reading of a `time_tree`, in whatever order edges come.

A distinct value must count once in the two, so its summaries are two counts. The second has a 1 at
the value's last time in a block, and is read when that is the frame's earlier block. The first is
read when it is the later. It has a 1 at the value's first time or, if the block before still counts
the value then, at the time when that ends.
"""

import math
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ....models.core import in_place, inline, kernel
from ....streams.windowing import NEVER
from ...config import How
from ..keys import Keys, combine_two
from ..storage import SEEN, Handle, edit, load, room_in, store
from .inputs import Inputs, batch_inputs
from .time_tree import MOST_LEVELS, Summary, Trees, as_float, gather, insert, merged, root_of

FUNCTIONS = get_args(How)
_COUNT, _MEAN, _DISTINCT = map(FUNCTIONS.index, ("count", "mean", "distinct"))
MOST_ROWS_PER_EDGE = 3 + 6 * MOST_LEVELS

# Two more kinds of row share the trees' table. A group's row has the number under which it owns its
# trees, and a floor: no edge counts earlier than that. See `Place.raises_floor`.
_FLOOR, _OWNER = 2, 3
# The row of a distinct value in a block has the times of its two 1s, and its tree's root.
_SINCE, _LAST, ROOT = 2, 3, 4


class Aggregate(NamedTuple):
    """What the kernel needs of an aggregate.

    Attributes:
        how: Its position in `FUNCTIONS`.
        window_origin: With `window_length`, the stream's windows, by which rows expire.
        row: Room for a distinct value's row.
        next_owner: [1]. Counts the groups from a random start. An owner that came from a group's
            key would tell which id a pseudonym stands for.
    """

    how: int
    trees: Trees
    window_origin: int
    window_length: int
    row: NDArray[np.int64]
    next_owner: NDArray[np.int64]


class Place(NamedTuple):
    """Where in the stream some edges are added.

    Attributes:
        raises_floor: Whether the window is before `HistoryConfig.own_times_from`. Each edge then
            raises its group's floor to its own time, as it did when such a window was scored.
        idle_before: A group whose floor is earlier starts afresh with its first edge in a window.
    """

    window: int
    raises_floor: bool
    idle_before: int


class _Edge(NamedTuple):
    """One of the `Inputs`, with the `owner` of its group's trees, and the `seen` of a new tree."""

    owner: Any
    time: int
    value: Any
    counts: Any
    seen: int


@in_place
def add_edges(
    aggregate: Aggregate,
    table: Handle,
    inputs: Inputs,
    first: int,
    place: Place,
    values: NDArray[np.float64],
) -> int:
    """Add the `inputs` from `first` on, and write each one's value to its row of `values`.

    Returns:
        The first input that was not added, since the table might have no room for its rows.
    """
    for n in range(first, len(inputs.rows)):
        if room_in(table) < MOST_ROWS_PER_EDGE:
            return n
        owner, time = _join_group(aggregate, table, inputs.group[n], inputs.time[n], place)
        # A tree ages from its block's end. A floor may hold a frame there for another `over`.
        end = (time // aggregate.trees.span + 1 + place.raises_floor) * aggregate.trees.span
        seen = max(place.window, (end - aggregate.window_origin) // aggregate.window_length)
        edge = _Edge(owner, time, inputs.value[n], inputs.counts[n], seen)
        if aggregate.how == _DISTINCT:
            values[inputs.rows[n]] = _count_distinct(aggregate, table, edge)
        else:
            values[inputs.rows[n]] = _summarise(aggregate, table, edge)
    return len(inputs.rows)


@kernel
def add_batch(
    aggregate: Aggregate,
    table: Handle,
    fields: NDArray[np.int64],
    edges: tuple[Keys, NDArray[np.bool_], NDArray[np.int64], NDArray[np.bool_]],
    place: Place,
    values: NDArray[np.float64],
) -> None:
    """`add_edges` of `batch_inputs`, in one call. The table must have room for them all."""
    values.fill(np.nan)
    add_edges(aggregate, table, batch_inputs(fields, *edges), 0, place, values)


@inline
def _join_group(
    aggregate: Aggregate, table: Handle, key: Any, time: int, place: Place
) -> tuple[Any, int]:
    """The owner of a group's trees, and the time at which an edge counts in them."""
    group = edit(table, key)
    is_idle = group[SEEN] != place.window and NEVER < group[_FLOOR] < place.idle_before
    if is_idle or group[SEEN] == NEVER:
        group[_FLOOR], group[_OWNER] = NEVER, aggregate.next_owner[0]
        aggregate.next_owner[0] += 1
    time, group[SEEN] = max(time, group[_FLOOR]), max(place.window, group[SEEN])
    if place.raises_floor:
        group[_FLOOR] = time
    return np.uint64(group[_OWNER]), time


@inline
def _summarise(aggregate: Aggregate, table: Handle, edge: _Edge) -> float:
    """Add an edge, and return the count, sum, mean or maximum of its frame."""
    trees, how = aggregate.trees, aggregate.how
    if edge.counts:
        added = (1.0 if how == _COUNT else as_float(edge.value), 0.0, 1.0)
        later = merged(
            trees, insert(trees, table, edge.owner, edge.time, added, edge.seen)[0], added
        )
    else:
        later = gather(trees, table, edge.owner, edge.time, False)
    earlier = gather(trees, table, edge.owner, edge.time - trees.span, True)
    total, error, count = merged(trees, earlier, later)
    if how == _COUNT and math.isnan(total):
        return 0.0
    return (total + error) / (count if how == _MEAN else 1)


@inline
def _count_distinct(aggregate: Aggregate, table: Handle, edge: _Edge) -> float:
    """Add an edge, and return the number of distinct values in its frame."""
    if edge.counts:
        _add_distinct(aggregate, table, edge)
    trees = aggregate.trees
    earlier = gather(trees, table, edge.owner, edge.time - trees.span, True)[1]
    later = gather(trees, table, edge.owner, edge.time, False)[0]
    return (0.0 if math.isnan(earlier) else earlier) + (0.0 if math.isnan(later) else later)


@inline
def _add_distinct(aggregate: Aggregate, table: Handle, edge: _Edge) -> None:
    trees, row, owner, time = aggregate.trees, aggregate.row, edge.owner, edge.time
    since = time
    if _load_value(aggregate, table, edge, time - trees.span):
        since = max(time, row[_LAST] + trees.span)
    if not _load_value(aggregate, table, edge, time):
        row[SEEN] = insert(trees, table, owner, time, (1.0 * (since == time), 1.0, 0.0), edge.seen)[
            1
        ]
        if since != time:
            insert(trees, table, owner, since, (1.0, 0.0, 0.0), row[SEEN])
        row[_SINCE], row[_LAST], row[ROOT] = since, time, np.int64(root_of(trees, owner, time))
    else:
        _move(trees, table, owner, row, _SINCE, min(since, row[_SINCE]))
        _move(trees, table, owner, row, _LAST, max(time, row[_LAST]))
    store(table, np.int64(row.ctypes.data))
    if _load_value(aggregate, table, edge, time + trees.span):
        _move(trees, table, owner, row, _SINCE, max(time + trees.span, row[_SINCE]))
        store(table, np.int64(row.ctypes.data))


@inline
def _load_value(aggregate: Aggregate, table: Handle, edge: _Edge, time: int) -> bool:
    """Load the row of an edge's value for the block of a time. `value_keys` has the same keys."""
    root = root_of(aggregate.trees, edge.owner, time)
    key = np.int64(combine_two(~root, edge.value))
    return load(table, key, np.int64(aggregate.row.ctypes.data))


@in_place
def _move(
    trees: Trees, table: Handle, owner: Any, row: NDArray[np.int64], word: int, time: int
) -> None:
    """Move the 1 that a value has at the time in a `word` of its row to another time."""
    if time != row[word]:
        for at, one in ((row[word], -1.0), (time, 1.0)):
            added: Summary = (one, 0.0, 0.0) if word == _SINCE else (0.0, one, 0.0)
            insert(trees, table, owner, at, added, row[SEEN])
        row[word] = time
