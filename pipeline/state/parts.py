"""Cuts a window that is too large for one graph into consecutive parts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .window_context import WindowContext


@dataclass(frozen=True, slots=True)
class Part:
    """A graph of some of a window's edges and node records, with the past that the whole had.

    `subjects` has the position in the whole window of each edge or node that the part scores.
    """

    context: WindowContext
    subjects: NDArray[np.int64] | slice


def count_parts(context: WindowContext, max_edges: int) -> int:
    """The fewest parts of at most `max_edges` edges and, in a node task, as many node records."""
    node_records = len(context.window.nodes) if context.task == "node" else 0
    return -(-max(len(context.window.edges), node_records) // max_edges)


def split(context: WindowContext, max_edges: int) -> Iterator[Part]:
    """Parts of about equal size, in the order of time. A node may be in several."""
    window, whole, count = context.window, context.graph, count_parts(context, max_edges)
    if count == 1:
        yield Part(context, slice(None))
        return
    for n in range(count):
        edges, records = (_share(len(rows), n, count) for rows in (window.edges, window.nodes))
        graph, selection = whole.subgraph(edges, whole.described[records])
        part = context.select(graph, selection)
        part = replace(part, window=replace(part.window, nodes=window.nodes.take(records)))
        yield Part(part, selection.edges if context.task == "edge" else selection.nodes)


def _share(rows: int, n: int, count: int) -> NDArray[np.int64]:
    return np.arange(rows * n // count, rows * (n + 1) // count)
