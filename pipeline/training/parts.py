"""Cuts the example of a window that is past `window.max_edges` into the parts that are scored."""

from collections.abc import Iterator
from dataclasses import fields, replace

import numpy as np
from numpy.typing import NDArray

from ...models.core.snapshot import UNLABELLED, Example, GraphSnapshot
from ..features.feature_set import FeatureSet
from ..state.parts import count_parts, split
from ..state.window_context import WindowContext


def in_parts(
    whole: Example, context: WindowContext, feature_set: FeatureSet, max_edges: int
) -> Iterator[tuple[NDArray[np.int64], Example]]:
    """A window's example as the worker would meet it: whole, or a part at a time.

    Yield each part with the positions, in the whole window, of the rows that it scores. A node that
    is in several parts is scored in the first, and has no label in the others.
    """
    positions, count = np.arange(len(whole.y)), count_parts(context, max_edges)
    if count == 1:
        yield positions, whole
        return
    values = {each.name: getattr(whole, each.name) for each in fields(whole)}
    by_row = {name: each for name, each in values.items() if isinstance(each, np.ndarray)}
    scored = np.zeros(len(positions), bool)
    for number, part in enumerate(split(context, max_edges), 1):
        rows = positions[part.subjects]
        own, repeated = {name: each[rows] for name, each in by_row.items()}, scored[rows]
        own["y"][repeated] = UNLABELLED
        own["withheld"] = own.get("withheld", False) | repeated
        scored[rows] = True
        if feature_set.scored_in_parts:
            snapshot = feature_set.compute(part.context)
        else:
            snapshot = _edges_of(whole.snapshot, rows)
        example = replace(
            whole, snapshot=snapshot, repeated=repeated, ends_window=number == count, **own
        )
        yield rows[~repeated], example


def _edges_of(snapshot: GraphSnapshot, edges: NDArray[np.int64]) -> GraphSnapshot:
    """Some edges of an arrival model's snapshot, in which each edge has two nodes of its own."""
    return GraphSnapshot(
        x=snapshot.x[snapshot.edge_index[:, edges].T.ravel()],
        edge_index=np.arange(2 * len(edges)).reshape(-1, 2).T,
        edge_attr=snapshot.edge_attr[edges],
    )
