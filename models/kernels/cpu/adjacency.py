"""A window's simple undirected graph, in compressed sparse row (CSR) form."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.jit import inline, kernel
from .functions import Matrix
from .simd import Vector, full, load, prefetch

# How many neighbours ahead their rows are asked for. A large window's are not in any cache.
PREFETCH_DISTANCE = 8


class Adjacency(NamedTuple):
    """The kernels' counterpart of `deft.graph.Graph`.

    Node `i`'s neighbours are `neighbours[starts[i]:starts[i + 1]]`, once each and never `i`.
    """

    starts: NDArray[np.int64]
    neighbours: NDArray[np.uint32]  # with PREFETCH_DISTANCE more at the end
    scale: NDArray[np.float32]  # D^-½
    looped_scale: NDArray[np.float32]  # (D + I)^-½

    @classmethod
    def of(cls, edge_index: NDArray[np.int64], nodes: int) -> "Adjacency":
        starts, neighbours = _compress(edge_index, nodes)
        degree = np.diff(starts).astype(np.float32)
        return cls(
            starts, neighbours, *(np.reciprocal(np.sqrt(d)) for d in (degree.clip(1), degree + 1))
        )


@kernel
def _compress(
    edge_index: NDArray[np.int64], nodes: int
) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    edges = edge_index.shape[1]
    starts = np.zeros(nodes + 2, np.int64)
    for side in range(2):
        for e in range(edges):
            starts[edge_index[side, e] + 2] += 1
    for i in range(nodes):
        starts[i + 2] += starts[i + 1]
    neighbours = np.zeros(2 * edges + PREFETCH_DISTANCE, np.uint32)
    for side in range(2):
        for e in range(edges):
            place = edge_index[side, e] + 1
            neighbours[starts[place]] = edge_index[1 - side, e]
            starts[place] += 1

    last_met_by = np.zeros(nodes, np.uint32)  # counting from 1
    kept = first = 0
    for i in range(nodes):
        last_met_by[i] = i + 1
        for n in range(first, starts[i + 1]):
            j = neighbours[kept] = neighbours[n]
            kept += last_met_by[j] != i + 1
            last_met_by[j] = i + 1
        first, starts[i + 1] = starts[i + 1], kept
    return starts[:-1], neighbours


@inline
def neighbour_sum(graph: Adjacency, scale: Matrix, x: Matrix, i: int, width: int) -> Vector:
    """`Σ_j scale_j x_j`, over the neighbours of `i`."""
    total = full(0.0, width)
    for n in range(graph.starts[i], graph.starts[i + 1]):
        prefetch(x, graph.neighbours[n + PREFETCH_DISTANCE], width)
        j = graph.neighbours[n]
        total += scale[j] * load(x, j, width)
    return total
