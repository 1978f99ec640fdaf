"""Cuts a window that is too large for one graph into consecutive slices."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.settings import Task
from .graph import WindowGraph
from .history import Observation
from .keys import Keys


def parts(seen: Observation, count: int) -> Iterator[Observation]:
    """Each is a graph of its own edges and node records, with the past that the whole had."""
    if count == 1:
        yield seen
        return
    window, whole = seen.window, seen.graph
    for n in range(count):
        rows, described = _share(window.edges, n, count), _share(window.nodes, n, count)
        part = subgraph(seen, rows, whole.keys[whole.described[described]])
        yield replace(part, window=replace(part.window, nodes=window.nodes[described]))


def subgraph(seen: Observation, rows: slice | NDArray[np.int64], nodes: Keys) -> Observation:
    """Some of the edges, in their order, and some `nodes` beside theirs."""
    whole, edges = seen.graph, seen.window.edges
    edges = edges[rows] if isinstance(rows, slice) else edges.take(rows)
    graph = WindowGraph.of(edges, whole.keys[whole.src[rows]], whole.keys[whole.dst[rows]], nodes)
    pairs = np.empty(len(graph.pair_src), np.int64)
    pairs[graph.pair] = whole.pair[rows]
    return replace(
        seen,
        window=replace(seen.window, edges=edges),
        graph=graph,
        accounts=seen.accounts.take(np.searchsorted(whole.keys, graph.keys)),
        pairs=seen.pairs.take(pairs),
        reverse_pairs=seen.reverse_pairs.take(pairs),
    )


def count_parts(seen: Observation, task: Task, max_edges: int) -> int:
    described = len(seen.window.nodes) if task == "node" else 0
    return -(-max(len(seen.window.edges), described) // max_edges)


def _share(rows: pa.Table, n: int, count: int) -> slice:
    return slice(len(rows) * n // count, len(rows) * (n + 1) // count)
