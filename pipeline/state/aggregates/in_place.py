"""Takes an aggregate through edges one at a time, straight in its tables.

`Slide` does the same for a window with NumPy, which costs about half a millisecond however small
the window is. Its tests hold the two ways equal.
"""

import math
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ....models.core.jit import inline, kernel
from ....streams.windowing.spec import NEVER
from ...config.aggregate_definition import How, field_names
from ..edge_batch import EdgeBatch
from ..hash_table import Handle, load, store
from ..keys import Keys, combine_two, mix
from ..record_table import Records, as_words
from . import exact_sums
from .component import AggregateState

_COUNT, _SUM, _MEAN, _MAX, _DISTINCT = map(
    get_args(How).index, ("count", "sum", "mean", "max", "distinct")
)
# The words of a `QueueStore`'s records, after `key` and `seen`.
_QUEUE, _HEAD, _TAIL, _LATEST, _TOTAL, _DIGITS = range(2, 8)
_SEEN, _TIME, _VALUE = 1, 2, 3


class _Aggregate(NamedTuple):
    """A definition, with its fields as columns of an `EdgeBatch`'s words, and room for records.

    Attributes:
        of: −1 for a count.
        group: A group's record, as words. `entry` and `value` are the same for two entries.
        number: The `value` of `entry`, seen as a float.
    """

    how: int
    by: NDArray[np.int64]
    of: int
    over: int
    group: NDArray[np.int64]
    entry: NDArray[np.int64]
    value: NDArray[np.int64]
    number: NDArray[np.float64]


class InPlaceAggregate:
    """Computes an aggregate for single edges, in a store that is neither forked nor frozen."""

    def __init__(self, state: AggregateState) -> None:
        definition, fields = state.definition, list(field_names(state.config.edge_features))
        self._store, self._spec = state.store, state.config.spec
        entries: Records = np.zeros(2, self._store.entries.dtype)
        self._aggregate = _Aggregate(
            how=get_args(How).index(definition.how),
            by=np.array(list(map(fields.index, definition.by))),
            of=fields.index(definition.of) if definition.of else -1,
            over=definition.over,
            group=as_words(np.zeros(1, self._store.groups.dtype))[0],
            entry=as_words(entries)[0],
            value=as_words(entries)[1],
            number=as_words(entries)[0, _VALUE:].view(np.float64),
        )

    def add(self, edges: EdgeBatch, new: NDArray[np.bool_], window: int) -> NDArray[np.float64]:
        """Each edge's value, or NaN. One that is not `new` has been counted, and is not again."""
        groups, entries = (
            self._store.groups.handle(len(new)),
            self._store.entries.handle(2 * len(new)),
        )
        arrays = edges.words, edges.known, edges.time, new
        return _add(self._aggregate, groups, entries, *arrays, window, self._spec.start(window))


@kernel
def _add(
    own: _Aggregate,
    groups: Handle,
    entries: Handle,
    words: Keys,
    known: NDArray[np.bool_],
    times: NDArray[np.int64],
    new: NDArray[np.bool_],
    window: int,
    start: int,
) -> NDArray[np.float64]:
    values, group, numbers = np.full(len(times), np.nan), own.group, words.view(np.float64)
    for e in range(len(times)):
        key, has_group = np.uint64(0), True
        for field in own.by:
            key, has_group = mix(key ^ words[e, field]), has_group and known[e, field]
        if not has_group:
            continue
        load(groups, key, group)
        if group[_LATEST] <= max(times[e], start) - own.over:  # see `Slide._renew_idle_queues`
            group[_QUEUE] = np.int64(mix(combine_two(key, group[_QUEUE]) ^ np.uint64(window)))
            group[_HEAD:], group[_LATEST] = 0, NEVER
        group[_LATEST], group[_SEEN] = max(times[e], group[_LATEST]), window
        _dequeue(own, entries)
        if new[e] and own.of < 0:
            _enqueue(own, entries, np.uint64(0), 0.0)
        elif new[e] and known[e, own.of]:
            _enqueue(own, entries, words[e, own.of], numbers[e, own.of])
        values[e] = _value(own, entries)
        store(groups, group)
    return values


@inline
def _dequeue(own: _Aggregate, entries: Handle) -> None:
    """Take out the entries that have left the frame of the group's latest edge."""
    group, entry = own.group, own.entry
    while group[_HEAD] < group[_TAIL]:
        load(entries, combine_two(group[_QUEUE], group[_HEAD]), entry)
        if entry[_TIME] > group[_LATEST] - own.over:
            return
        if own.how == _DISTINCT:
            load(entries, combine_two(~group[_QUEUE], entry[_VALUE]), own.value)
            if own.value[_TIME] == entry[_TIME]:
                group[_TOTAL] -= 1
                _delete(entries, own.value)
        elif own.how != _MAX:
            group[_TOTAL] -= 1
            if own.how != _COUNT:
                exact_sums.add(group[_DIGITS:], -float(own.number[0]))
        _delete(entries, entry)
        group[_HEAD] += 1


@inline
def _enqueue(own: _Aggregate, entries: Handle, word: Any, number: float) -> None:
    group, entry = own.group, own.entry
    if own.how == _MAX:
        while group[_HEAD] < group[_TAIL]:
            load(entries, combine_two(group[_QUEUE], group[_TAIL] - 1), entry)
            if own.number[0] > number:
                break
            _delete(entries, entry)
            group[_TAIL] -= 1
    elif own.how == _DISTINCT:
        load(entries, combine_two(~group[_QUEUE], word), own.value)
        group[_TOTAL] += own.value[_TIME] <= group[_LATEST] - own.over
        own.value[_SEEN], own.value[_TIME] = group[_SEEN], group[_LATEST]
        store(entries, own.value)
    else:
        group[_TOTAL] += 1
        if own.how != _COUNT:
            exact_sums.add(group[_DIGITS:], number)
    entry[0] = np.int64(combine_two(group[_QUEUE], group[_TAIL]))
    entry[_SEEN], entry[_TIME], entry[_VALUE] = group[_SEEN], group[_LATEST], np.int64(word)
    store(entries, entry)
    group[_TAIL] += 1


@inline
def _value(own: _Aggregate, entries: Handle) -> float:
    group = own.group
    if own.how in (_COUNT, _DISTINCT):
        return float(group[_TOTAL])
    if group[_HEAD] == group[_TAIL]:
        return math.nan
    if own.how == _MAX:
        load(entries, combine_two(group[_QUEUE], group[_HEAD]), own.entry)
        return float(own.number[0])
    return exact_sums.total(group[_DIGITS:]) / (group[_TOTAL] if own.how == _MEAN else 1)


@inline
def _delete(entries: Handle, row: NDArray[np.int64]) -> None:
    row[_SEEN] = NEVER
    store(entries, row)
