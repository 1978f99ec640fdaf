"""Cuts a window that is too large for one graph into consecutive slices."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from .graph import WindowGraph
from .history import Observation


def parts(seen: Observation, count: int) -> Iterator[Observation]:
    """Each is a graph of its own edges and node records, with the past that the whole had."""
    if count == 1:
        yield seen
        return
    window, whole = seen.window, seen.graph
    for n in range(count):
        rows = _share(window.edges, n, count)
        edges, nodes = window.edges[rows], window.nodes[_share(window.nodes, n, count)]
        graph = WindowGraph.of(
            edges, whole.keys[whole.src[rows]], whole.keys[whole.dst[rows]], nodes
        )
        pairs = np.empty(len(graph.pair_src), np.int64)
        pairs[graph.pair] = whole.pair[rows]
        yield replace(
            seen,
            window=replace(window, edges=edges, nodes=nodes),
            graph=graph,
            accounts=seen.accounts.take(np.searchsorted(whole.keys, graph.keys)),
            pairs=seen.pairs.take(pairs),
            reverse_pairs=seen.reverse_pairs.take(pairs),
        )


def _share(rows: pa.Table, n: int, count: int) -> slice:
    return slice(len(rows) * n // count, len(rows) * (n + 1) // count)
