"""The one kernel that computes an aggregate, for a window's edges or for a single request.

An edge's *frame* is the edges of its group that have come so far, are dated no later than it, and
are less than `over` older. Time is cut into blocks of `over`, so a frame is the end of one block
and the start of the next. Each is one reading of a `time_tree`, in whatever order edges come.

A distinct value must count once in the two, so its summaries are two counts. The second has a 1 at
the value's last time in a block, and is read when that is the frame's earlier block. The first is
read when it is the later. It has a 1 at the value's first time or, if the block before still counts
the value then, at the time when that ends.

Where an update can change what a payment has added, the payment has a row that says what that was.
"""

import math
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ....models.core import in_place, inline, kernel
from ....streams.windowing import NEVER
from ...config import How
from ..edge_batch import EdgeBatch
from ..edge_index import NEW, UPDATE
from ..keys import combine_two
from ..storage import SEEN, Handle, edit, find, load, room_in, store
from .inputs import Inputs, batch_inputs
from .maxima import note_number, take_back
from .time_tree import MOST_LEVELS, Summary, Trees, as_float, gather, insert, merged, root_of

FUNCTIONS = get_args(How)
_COUNT, _SUM, _MEAN, _MAX, _DISTINCT = map(
    FUNCTIONS.index, ("count", "sum", "mean", "max", "distinct")
)
MOST_ROWS_PER_EDGE = 3 + 6 * MOST_LEVELS

# Three more kinds of row share the trees' table. A group's row has the number under which it owns
# its trees, and a floor: no edge counts earlier than that. See `Place.raises_floor`.
_FLOOR, _OWNER = 2, 3
# The row of a distinct value in a block has the times of its two 1s, and its tree's root.
_SINCE, _LAST, ROOT = 2, 3, 4
# A payment's row has the time and the owner under which it counts, its value, and its *marks*:
# whether it meets `where`, whether it has been added, and above those its slot among the maxima.
_TIME, _VALUE, _MARKS = 2, 4, 5
_MEETS, _ADDED, _SLOT = 1, 2, 4
_PAYMENTS = np.uint64(0x5851F42D4C957F2D)  # keeps their keys apart from the groups'


class Aggregate(NamedTuple):
    """What the kernel needs of an aggregate.

    Attributes:
        how: Its position in `FUNCTIONS`.
        window_origin: With `window_length`, the stream's windows, by which rows expire.
        row: Room for a distinct value's row.
        next_owner: [1]. Counts the groups from a random start. An owner that came from a group's
            key would tell which id a pseudonym stands for.
        is_revised: With `rereads` and `needs_money`, as in `EdgeSelection`.
    """

    how: int
    trees: Trees
    window_origin: int
    window_length: int
    row: NDArray[np.int64]
    next_owner: NDArray[np.int64]
    is_revised: bool
    rereads: bool
    needs_money: bool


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
        kind, row = inputs.kind[n], inputs.rows[n]
        if kind == UPDATE and aggregate.is_revised:
            _revise(aggregate, table, inputs, n)
        if not inputs.has_group[n] or (row < 0 and aggregate.is_revised):
            continue
        owner, time = _join_group(aggregate, table, inputs.group[n], inputs.time[n], place)
        # A tree ages from its block's end. A floor may hold a frame there for another `over`.
        end = (time // aggregate.trees.span + 1 + place.raises_floor) * aggregate.trees.span
        seen = max(place.window, (end - aggregate.window_origin) // aggregate.window_length)
        # An update may bring a distinct value under `where`.
        is_news = kind == NEW or (kind == UPDATE and aggregate.rereads and not aggregate.is_revised)
        is_news, is_attempt = is_news and inputs.has_value[n], kind == NEW and inputs.is_undone[n]
        meets = inputs.attempt_meets[n] if is_attempt else inputs.meets[n]
        counts = is_news and meets and (is_attempt or inputs.moves[n])
        edge = _Edge(owner, time, inputs.value[n], counts, seen)
        if aggregate.how == _DISTINCT:
            edge = _Edge(owner, time, inputs.value[n], counts and inputs.meets[n], seen)
            value = _count_distinct(aggregate, table, edge)
            if is_news and inputs.meets[n] and not counts:
                _add_distinct(aggregate, table, edge)
        else:
            value, slot = _summarise(aggregate, table, edge)
            if kind == NEW and aggregate.is_revised:
                payment = edit(table, combine_two(_PAYMENTS, inputs.id[n]))
                payment[SEEN], payment[_TIME], payment[_OWNER] = seen, time, np.int64(owner)
                payment[_VALUE] = np.int64(edge.value)
                payment[_MARKS] = _MEETS * meets + _ADDED * counts + _SLOT * slot
                if is_attempt:
                    _revise(aggregate, table, inputs, n)
        if row >= 0:
            values[row] = value
    return len(inputs.rows)


@kernel
def add_batch(
    aggregate: Aggregate,
    table: Handle,
    fields: NDArray[np.int64],
    edges: EdgeBatch,
    kind: NDArray[np.int8],
    meets: NDArray[np.bool_],
    attempt_meets: NDArray[np.bool_],
    place: Place,
    values: NDArray[np.float64],
) -> None:
    """`add_edges` of `batch_inputs`, in one call. The table must have room for them all."""
    values.fill(np.nan)
    inputs = batch_inputs(fields, edges, kind, meets, attempt_meets, aggregate.needs_money)
    add_edges(aggregate, table, inputs, 0, place, values)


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
def _summarise(aggregate: Aggregate, table: Handle, edge: _Edge) -> tuple[float, int]:
    """Add an edge. Return the count, sum, mean or maximum of its frame, and the edge's slot."""
    trees, how, slot = aggregate.trees, aggregate.how, 0
    if edge.counts:
        later, slot = _add(aggregate, table, edge)
    else:
        later = gather(trees, table, edge.owner, edge.time, False)
    earlier = gather(trees, table, edge.owner, edge.time - trees.span, True)
    total, error, count = merged(trees, earlier, later)
    has_zero = how == _COUNT or (how == _SUM and not math.isnan(as_float(edge.value)))
    if math.isnan(total) and has_zero:
        return 0.0, slot
    if how == _MEAN:
        return ((total + error) / count if count else math.nan), slot
    return total + error, slot


@in_place
def _add(aggregate: Aggregate, table: Handle, edge: _Edge) -> tuple[Summary, int]:
    """Add an edge's number. Return the summary of its block up to its time, and its slot."""
    trees, slot = aggregate.trees, 0
    added = (1.0 if aggregate.how == _COUNT else as_float(edge.value), 0.0, 1.0)
    earlier, seen, own = insert(trees, table, edge.owner, edge.time, added, edge.seen)
    if aggregate.how == _MAX and aggregate.is_revised:
        slot = note_number(trees, table, edge.owner, edge.time, added[0], own, seen)
    return merged(trees, earlier, added), slot


@in_place
def _revise(aggregate: Aggregate, table: Handle, inputs: Inputs, n: int) -> None:
    """Take back what a payment has added, and add what its update says, in the same place."""
    key = combine_two(_PAYMENTS, inputs.id[n])
    if not find(table, key)[0]:  # it has left every frame
        return
    payment, trees, how = edit(table, key), aggregate.trees, aggregate.how
    owner, time, marks = np.uint64(payment[_OWNER]), payment[_TIME], payment[_MARKS]
    if marks & _ADDED and how == _MAX:
        take_back(trees, table, owner, time, marks // _SLOT, payment[SEEN])
    elif marks & _ADDED:
        number = 1.0 if how == _COUNT else as_float(payment[_VALUE])
        insert(trees, table, owner, time, (-number, 0.0, -1.0), payment[SEEN])
    if inputs.has_value[n]:
        payment[_VALUE] = np.int64(inputs.value[n])
    meets = inputs.meets[n] if aggregate.rereads else marks & _MEETS > 0
    has_value = how == _COUNT or not math.isnan(as_float(payment[_VALUE]))
    edge = _Edge(
        owner,
        time,
        np.uint64(payment[_VALUE]),
        meets and has_value and inputs.moves[n],
        payment[SEEN],
    )
    slot = _add(aggregate, table, edge)[1] if edge.counts else 0
    payment[_MARKS] = _MEETS * meets + _ADDED * edge.counts + _SLOT * slot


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
