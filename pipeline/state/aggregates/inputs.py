"""Reads from edges the fields that an aggregate needs, as 64-bit words."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ....models.core import kernel
from ....streams.records import columns, is_undone, moves_money, status_codes
from ...config import AggregateDefinition, EdgeField
from ..edge_batch import EdgeBatch
from ..edge_index import NEW, UPDATE
from ..keys import Keys, combine, hash_ids, mix, number_words
from ..updates import is_undone_of, moves_money_of
from ..window_graph import WindowGraph, interleaved
from .selection import EdgeSelection


class Inputs(NamedTuple):
    """What an aggregate takes from each of some records, in the order in which they count.

    Attributes:
        rows: Where each record's value is to go, or −1 for an update.
        kind: What it is to the edge index: `NEW`, an `UPDATE`, or a repeat, which adds nothing.
        id: The key of its id.
        group: The key of its `by` values.
        has_group: Whether it has them all.
        value: Its `of`: the key of an id, or the bits of a float64.
        has_value: Whether it has that, or needs none.
        meets: Whether it meets `where`.
        moves: Whether it has moved money, or need not have.
        is_undone: Whether it has been declined or reversed. It finds its own value as the attempt
            that a server would have seen, or a model could learn its fate from that value.
        attempt_meets: Whether it would meet `where` with no status.
    """

    rows: NDArray[np.int64]
    kind: NDArray[np.int8]
    id: Keys
    group: Keys
    has_group: NDArray[np.bool_]
    time: NDArray[np.int64]
    value: Keys
    has_value: NDArray[np.bool_]
    meets: NDArray[np.bool_]
    moves: NDArray[np.bool_]
    is_undone: NDArray[np.bool_]
    attempt_meets: NDArray[np.bool_]


def read_inputs(
    definition: AggregateDefinition, selection: EdgeSelection, edges: pa.Table, graph: WindowGraph
) -> Inputs:
    """The inputs of an aggregate in one window: its edges, with its updates among them."""
    ends = {end: graph.keys[getattr(graph, end)] for end in ("src", "dst")}
    own = _inputs_in(definition, selection, edges, ends, NEW)
    if not (len(updates := graph.updates) and (selection.is_revised or selection.rereads)):
        return own
    later = _inputs_in(definition, selection, updates.rows, {}, UPDATE)
    order = np.argsort(np.concatenate(interleaved(len(edges), graph.places_of(updates.records))))
    return Inputs._make(np.concatenate(each)[order] for each in zip(own, later, strict=True))


def groups_of(definition: AggregateDefinition, edges: pa.Table) -> Keys:
    """The group of each edge that has one."""
    group, has_group = _groups(definition, edges, {})
    return group[has_group]


@kernel
def batch_inputs(
    fields: NDArray[np.int64],
    edges: EdgeBatch,
    kind: NDArray[np.int8],
    meets: NDArray[np.bool_],
    attempt_meets: NDArray[np.bool_],
    needs_money: bool,
) -> Inputs:
    """The inputs in an `EdgeBatch`, given the columns of `by`, and then that of `of` or −1."""
    by, of, count = fields[:-1], fields[-1], len(kind)
    group, has_group, moves = np.zeros(count, np.uint64), np.ones(count, np.bool_), meets.copy()
    for n in range(count):
        for field in by:
            group[n] = mix(group[n] ^ edges.words[n, field])
            has_group[n] &= edges.known[n, field]
        moves[n] = not needs_money or moves_money_of(edges.status[n], edges.amount[n])
    value, has_value = edges.words[:, of].copy(), edges.known[:, of] | (of < 0)
    return Inputs(
        np.arange(count),
        kind,
        edges.ids,
        group,
        has_group,
        edges.time,
        value,
        has_value,
        meets,
        moves,
        is_undone_of(edges.status, edges.amount),
        attempt_meets,
    )


def _inputs_in(
    definition: AggregateDefinition,
    selection: EdgeSelection,
    edges: pa.Table,
    hashed: dict[str, Keys],
    kind: int,
) -> Inputs:
    count, amount = len(edges), columns.array(edges, "amount")
    value, has_value = np.zeros(count, np.uint64), np.ones(count, bool)
    if definition.of:
        value, has_value = _read(definition.of, edges, hashed)
    group, has_group = _groups(definition, edges, hashed)
    status = status_codes(edges)
    meets, attempt_meets = selection.meets_condition(edges, status)
    return Inputs(
        rows=np.arange(count) if kind == NEW else np.full(count, -1),
        kind=np.full(count, kind, np.int8),
        id=hash_ids(edges["id"]) if selection.is_revised else np.zeros(count, np.uint64),
        group=group,
        has_group=has_group,
        time=columns.array(edges, "time").copy(),
        value=value,
        has_value=has_value,
        meets=meets,
        moves=moves_money(status, amount) | (not selection.needs_money),
        is_undone=is_undone(status, amount),
        attempt_meets=attempt_meets,
    )


def _groups(
    definition: AggregateDefinition, edges: pa.Table, hashed: dict[str, Keys]
) -> tuple[Keys, NDArray[np.bool_]]:
    by, known = zip(*(_read(field, edges, hashed) for field in definition.by), strict=True)
    return combine(*by), np.logical_and.reduce(known)


def _read(
    field: EdgeField, edges: pa.Table, hashed: dict[str, Keys]
) -> tuple[Keys, NDArray[np.bool_]]:
    """A field's word for each edge, and whether it has the field. Some may be `hashed` already."""
    if field.kind in hashed:
        return hashed[field.kind], np.ones(len(edges), bool)
    column: Any = edges[field.column]
    if field.position is not None:
        column = pc.list_element(column, field.position)
    if field.is_number:
        return _number_words(column.to_numpy())
    return hash_ids(column), np.asarray(column.is_valid(), bool)


def _number_words(numbers: NDArray[Any]) -> tuple[Keys, NDArray[np.bool_]]:
    return number_words(numbers), ~np.isnan(numbers)
