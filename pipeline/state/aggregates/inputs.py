"""Reads from a window's edges the fields that an aggregate needs, as 64-bit words."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...config.aggregate_definition import AggregateDefinition, EdgeField
from ..keys import Keys, combine, hash_ids, number_words
from ..window_graph import WindowGraph


@dataclass(frozen=True, slots=True)
class Inputs:
    """What an aggregate takes from each edge that has all its `by` fields, in (time, id) order.

    Attributes:
        rows: The edges' positions in the window.
        group: The key of the edge's `by` values.
        time: The edge's time.
        value: Its `of`: the key of an id, or the bits of a float64.
        counts: Whether it has an `of`, or needs none.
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
