"""Cuts a window that is too large for one graph into consecutive slices."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core.settings import Task
from ..scoring.history import WindowContext
from .keys import Keys
from .window_graph import WindowGraph


def parts(context: WindowContext, count: int) -> Iterator[WindowContext]:
    """Each is a graph of its own edges and node records, with the past that the whole had."""
    if count == 1:
        yield context
        return
    window, whole = context.window, context.graph
    for n in range(count):
        rows, described = _share(window.edges, n, count), _share(window.nodes, n, count)
        part = subgraph(context, rows, whole.keys[whole.described[described]])
        yield replace(part, window=replace(part.window, nodes=window.nodes[described]))


def subgraph(context: WindowContext, rows: slice | NDArray[np.int64], nodes: Keys) -> WindowContext:
    """Some of the edges, in their order, and some `nodes` beside theirs."""
    whole, edges = context.graph, context.window.edges
    edges = edges[rows] if isinstance(rows, slice) else edges.take(rows)
    graph = WindowGraph.of(edges, whole.keys[whole.src[rows]], whole.keys[whole.dst[rows]], nodes)
    pairs = np.empty(len(graph.pair_src), np.int64)
    pairs[graph.pair] = whole.pair[rows]
    return replace(
        context,
        window=replace(context.window, edges=edges),
        graph=graph,
        accounts=context.accounts.take(np.searchsorted(whole.keys, graph.keys)),
        pairs=context.pairs.take(pairs),
        reverse_pairs=context.reverse_pairs.take(pairs),
    )


def count_parts(context: WindowContext, task: Task, max_edges: int) -> int:
    described = len(context.window.nodes) if task == "node" else 0
    return -(-max(len(context.window.edges), described) // max_edges)


def _share(rows: pa.Table, n: int, count: int) -> slice:
    return slice(len(rows) * n // count, len(rows) * (n + 1) // count)
