"""A DEFT-T layer as a series of kernels, in the order in which they run, with their CSR graph.

What runs once a window stays with the torch modules.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core import State, inline, kernel
from ...deft import encode_gap
from .simd import (
    Matrix,
    Vector,
    Width,
    exp,
    fold,
    full,
    layer_norm,
    leaky_relu,
    linear,
    load,
    maximum,
    prefetch,
    sin_cos,
    store,
    tile,
)
from .threads import map_chunks
from .weights import Moments, array, dense, empty, scale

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


# The kernels of one DEFT-T layer, in the order in which they run. Each handles the nodes from
# `start` to `stop`, and needs the kernel before it to have finished all nodes. `width` is the
# number of channels. Within a kernel, a block of nodes goes through one dense layer after another.
# The block and one layer's weights fit the first-level cache together, so nothing in between goes
# out to memory.

BLOCK = 32


class HrmWeights(NamedTuple):
    """The HRM's weights. A layer with two inputs is split in two, so that each fits the cache."""

    spectral: Matrix  # its bias includes the time gap's term
    spatial: Matrix
    phases: Matrix
    sin: Matrix
    cos: Matrix
    out: Matrix


class Attention(NamedTuple):
    """Attention's three weights, or the three projections. Lane `n` is of head `n % heads`."""

    query: Matrix
    key: Matrix
    value: Matrix


@kernel
def embed(
    start: int,
    stop: int,
    x: Matrix,
    moments: Moments | None,
    weights: Matrix,
    h: Matrix,
    width: int,
) -> Matrix:
    """`h = Linear(x)`, where `x` is first scaled if there are `moments`. Return `Σ h`."""
    rows = x[start:stop] if moments is None else scale(x[start:stop], moments)
    total = np.zeros((1, width), np.float32)
    for i in range(start, stop):
        embedded = linear(rows, i - start, weights, width)
        store(h, i, embedded)
        store(total, 0, load(total, 0, width) + embedded)
    return total


@kernel
def convolve(
    start: int,
    stop: int,
    graph: Adjacency,
    h: Matrix,
    spatial: Matrix,
    spectral: Matrix,
    local: Matrix,
    width: int,
) -> Matrix:
    """Both graph convolutions, from one `Â h`. Write the spatial to `local`; sum the spectral."""
    smooth, total = np.empty((BLOCK, width), np.float32), np.zeros((1, width), np.float32)
    for first in range(start, stop, BLOCK):
        size = min(BLOCK, stop - first)
        for b in range(size):
            own = graph.looped_scale[first + b]
            others = neighbour_sum(graph, graph.looped_scale, h, first + b, width)
            store(smooth, b, own * (others + own * load(h, first + b, width)))
        for b in range(size):
            store(local, first + b, leaky_relu(linear(smooth, b, spatial, width)))
        for b in range(size):
            store(total, 0, load(total, 0, width) + leaky_relu(linear(smooth, b, spectral, width)))
    return total


@kernel
def clenshaw_step(
    start: int,
    stop: int,
    graph: Adjacency,
    h: Matrix,
    coefficients: Matrix,
    k: int,
    later: Matrix,
    out: Matrix,
    width: int,
) -> None:
    """A step of Clenshaw's recurrence, `b_k = c_k h + 2 (L − I) b_{k+1} − b_{k+2}`.

    `later` is `b_{k+1}`, and `out` goes from `b_{k+2}` to `b_k`. The step for `k = 0` drops the 2,
    and so gives the filtered signal.
    """
    factor, last = np.float32(2 if k else 1), len(coefficients) - 1
    for i in range(start, stop):
        b = load(coefficients, k, width) * load(h, i, width)
        if k < last:
            b -= factor * graph.scale[i] * neighbour_sum(graph, graph.scale, later, i, width)
        if k < last - 1:
            b -= load(out, i, width)
        store(out, i, b)


@kernel
def join(
    start: int,
    stop: int,
    filtered: Matrix,
    local: Matrix,
    hrm: HrmWeights,
    weights: Attention,
    h: Matrix,
    out: Attention,
    width: int,
) -> None:
    """`h += HRM(filtered ‖ local ‖ t)`, and write its queries, keys and values to `out`.

    `out` may share memory with `filtered` and `local`.
    """
    one, two = np.empty((BLOCK, width), np.float32), np.empty((BLOCK, width), np.float32)
    for first in range(start, stop, BLOCK):
        size = min(BLOCK, stop - first)
        _dense(filtered, first, hrm.spectral, one, 0, size, width)
        for b in range(size):
            joined = linear(local, first + b, hrm.spatial, width) + load(one, b, width)
            store(one, b, leaky_relu(joined))
        _dense(one, 0, hrm.phases, one, 0, size, width)
        for b in range(size):
            sin, cos = sin_cos(load(one, b, width))
            store(one, b, sin)
            store(two, b, cos)
        _dense(one, 0, hrm.sin, one, 0, size, width)
        for b in range(size):
            store(one, b, leaky_relu(linear(two, b, hrm.cos, width) + load(one, b, width)))
        for b in range(size):
            joined = linear(one, b, hrm.out, width) + load(h, first + b, width)
            store(h, first + b, joined)
            store(one, b, layer_norm(joined, width))
        _dense(one, 0, weights.query, out.query, first, size, width)
        _dense(one, 0, weights.key, out.key, first, size, width)
        _dense(one, 0, weights.value, out.value, first, size, width)


@kernel
def aggregate(
    start: int,
    stop: int,
    graph: Adjacency,
    products: Attention,
    inner: Matrix,
    outer: Matrix,
    h: Matrix,
    heads: int,
    width: int,
) -> None:
    """`h += Attention`, then `h += MLP(h)`."""
    block = np.empty((BLOCK, width), np.float32)
    most = 0
    for i in range(start, stop):
        most = max(most, graph.starts[i + 1] - graph.starts[i])
    scores = np.empty((most, heads), np.float32)
    for first in range(start, stop, BLOCK):
        size = min(BLOCK, stop - first)
        for b in range(size):
            mixed = _attend(graph, products, first + b, scores, heads, width)
            mixed += load(h, first + b, width)
            store(h, first + b, mixed)
            store(block, b, layer_norm(mixed, width))
        for b in range(size):
            store(block, b, leaky_relu(linear(block, b, inner, width)))
        for b in range(size):
            store(h, first + b, linear(block, b, outer, width) + load(h, first + b, width))


@inline
def _attend(
    graph: Adjacency, products: Attention, i: int, scores: Matrix, heads: int, width: int
) -> Vector:
    """`Σ_j softmax_j(q_i·k_j) v_j`, over `i` and its neighbours."""
    first, count = graph.starts[i], graph.starts[i + 1] - graph.starts[i]
    query = load(products.query, i, width)
    top = own = fold(query * load(products.key, i, width), heads)
    for n in range(count):
        prefetch(products.key, graph.neighbours[first + n + PREFETCH_DISTANCE], width)
        score = fold(query * load(products.key, graph.neighbours[first + n], width), heads)
        store(scores, n, score)
        top = maximum(top, score)

    total, mixed = full(0.0, heads), full(0.0, width)
    for n in range(count):
        prefetch(products.value, graph.neighbours[first + n + PREFETCH_DISTANCE], width)
        weight = exp(load(scores, n, heads) - top)
        total += weight
        mixed += tile(weight, width) * load(products.value, graph.neighbours[first + n], width)
    weight = exp(own - top)
    mixed += tile(weight, width) * load(products.value, i, width)
    return mixed * tile(1.0 / (total + weight), width)


@inline
def _dense(
    x: Matrix, first: int, weights: Matrix, out: Matrix, to: int, size: int, width: int
) -> None:
    for b in range(size):
        store(out, to + b, linear(x, first + b, weights, width))


NODES_PER_CHUNK = 2_048


def lane_order(channels: int, heads: int) -> Tensor:
    """The channel in each SIMD lane [C]. Heads are interleaved, so that `fold` sums by head."""
    return torch.arange(channels).view(heads, -1).T.flatten()


class KernelLayer:
    """The kernels' counterpart of `DeftLayer`.

    Args:
        layer: The trained `DeftLayer`.
        lanes: [C]. The order of the channels in embeddings, from `lane_order`.
        heads: The number of attention heads.
        moments: The node scaler's, for the first layer. Later layers take embeddings, and None.
    """

    def __init__(self, layer: Any, lanes: Tensor, heads: int, moments: Moments | None) -> None:
        self._layer, self._lanes, self._moments = layer, lanes, moments
        self._width, self._heads = Width(len(lanes)), Width(heads)
        weight = layer.embed.weight if moments else layer.embed.weight[:, lanes]
        self._embed = dense(weight[lanes], layer.embed.bias[lanes])

        views, phases = layer.hrm.phases.first, layer.hrm.phases.last
        waves, out = layer.hrm.out.first, layer.hrm.out.last
        spectral, spatial, time = views.weight.split(len(lanes), dim=1)
        sin, cos = waves.weight.split(len(lanes), dim=1)
        self._time = array(time[:, 0])
        self._hrm = HrmWeights(
            dense(spectral[:, lanes], views.bias),
            dense(spatial),
            dense(phases.weight, phases.bias),
            dense(sin, waves.bias),
            dense(cos),
            dense(out.weight[lanes], out.bias[lanes]),
        )

        attention, mlp = layer.aggregation.attention, layer.aggregation.mlp
        query, key, value = attention.lin_query, attention.lin_key, attention.lin_value
        self._attention = Attention(
            dense(query.weight[lanes][:, lanes], query.bias[lanes]),
            dense(key.weight[lanes][:, lanes] / attention.out_channels**0.5),
            dense(value.weight[lanes][:, lanes], value.bias[lanes]),
        )
        self._mlp = (
            dense(mlp.first.weight[:, lanes], mlp.first.bias),
            dense(mlp.last.weight[lanes], mlp.last.bias[lanes]),
        )

    def __call__(self, x: Matrix, graph: Adjacency, state: State, gap: int) -> tuple[Matrix, State]:
        spatial, spectral, lanes = self._layer.spatial, self._layer.spectral, self._lanes
        h, local, filtered, spare = (empty(len(x), len(lanes)) for _ in range(4))

        def run(kernel: Any, *arguments: Any) -> list[Any]:
            return map_chunks(kernel, len(x), NODES_PER_CHUNK, *arguments, self._width)

        def mean(sums: list[Matrix]) -> Tensor:
            return torch.from_numpy(np.sum(sums, axis=0) / np.float32(len(x)))

        summary = mean(run(embed, x, self._moments, self._embed, h))[:, lanes.argsort()]
        gnns = {"spatial": spatial, "spectral": spectral.gnn}
        state = {name: gnn.evolution(summary, state.get(name)) for name, gnn in gnns.items()}
        evolved = [dense(gnn.gain * state[name][:, lanes]) for name, gnn in gnns.items()]
        state["filters"] = spectral.generate_filters(
            mean(run(convolve, graph, h, *evolved, local))[0]
        )

        coefficients = array(spectral.channel_coefficients(state["filters"])[:, lanes])
        for k in reversed(range(len(coefficients))):
            filtered, spare = spare, filtered
            run(clenshaw_step, graph, h, coefficients, k, spare, filtered)

        timed = array(torch.from_numpy(self._hrm.spectral))
        timed[-1] += encode_gap(gap) * self._time
        hrm, products = self._hrm._replace(spectral=timed), Attention(filtered, local, spare)
        run(join, filtered, local, hrm, self._attention, h, products)
        run(aggregate, graph, products, *self._mlp, h, self._heads)
        return h, state
