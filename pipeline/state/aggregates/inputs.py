"""Reads from edges the fields that an aggregate needs, as 64-bit words."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ....models.core import kernel
from ...config import AggregateDefinition, EdgeField
from ..keys import Keys, combine, hash_ids, mix, number_words
from ..window_graph import WindowGraph


class Inputs(NamedTuple):
    """What an aggregate takes from each edge that has all its `by` fields, in the edges' order.

    Attributes:
        rows: The edges' positions.
        group: The key of the edge's `by` values.
        time: The edge's time.
        value: Its `of`: the key of an id, or the bits of a float64.
        counts: Whether it is to be added: it is no repeat, and has an `of` or needs none.
    """

    rows: NDArray[np.int64]
    group: Keys
    time: NDArray[np.int64]
    value: Keys
    counts: NDArray[np.bool_]


def read_inputs(definition: AggregateDefinition, edges: pa.Table, graph: WindowGraph) -> Inputs:
    """The inputs of an aggregate in one window."""
    by, known = zip(*(_read(field, edges, graph) for field in definition.by), strict=True)
    value, counts = np.zeros(len(edges), np.uint64), np.ones(len(edges), bool)
    if definition.of:
        value, counts = _read(definition.of, edges, graph)
    rows = np.flatnonzero(np.all(known, axis=0))
    return Inputs(rows, combine(*by)[rows], graph.time[rows], value[rows], counts[rows])


@kernel
def batch_inputs(
    fields: NDArray[np.int64],
    words: Keys,
    known: NDArray[np.bool_],
    time: NDArray[np.int64],
    new: NDArray[np.bool_],
) -> Inputs:
    """The inputs in an `EdgeBatch`'s arrays, given the columns of `by`, and then that of `of`."""
    by, of = fields[:-1], fields[-1]
    rows, times = np.empty_like(time), np.empty_like(time)
    group, value = np.zeros(len(time), np.uint64), np.empty(len(time), np.uint64)
    counts, n = np.empty_like(new), 0
    for edge in range(len(time)):
        key, has_group = np.uint64(0), True
        for field in by:
            key, has_group = mix(key ^ words[edge, field]), has_group and known[edge, field]
        rows[n], group[n], times[n], value[n] = edge, key, time[edge], words[edge, of]
        counts[n] = new[edge] and known[edge, of]
        n += has_group
    return Inputs(rows[:n], group[:n], times[:n], value[:n], counts[:n])


def _read(field: EdgeField, edges: pa.Table, graph: WindowGraph) -> tuple[Keys, NDArray[np.bool_]]:
    """A field's word for each edge, and whether the edge has the field."""
    if field.kind == "amount":
        return _number_words(graph.amount)
    if field.position is None:
        return graph.keys[getattr(graph, field.kind)], np.ones(len(edges), bool)
    column: Any = pc.list_element(edges[field.column], field.position)
    if field.is_number:
        return _number_words(column.to_numpy())
    return hash_ids(column), np.asarray(column.is_valid(), bool)


def _number_words(numbers: NDArray[Any]) -> tuple[Keys, NDArray[np.bool_]]:
    return number_words(numbers), ~np.isnan(numbers)
