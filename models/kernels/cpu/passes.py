"""The kernels of one DEFT-T layer, in the order in which they run.

Each handles the nodes from `start` to `stop`, and needs the kernel before it to have finished all
nodes. `width` is the number of channels. Within a kernel, a block of nodes goes through one dense
layer after another. The block and one layer's weights fit the first-level cache together, so
nothing in between goes out to memory.
"""

from typing import NamedTuple

import numpy as np

from ...core.jit import inline, kernel
from .adjacency import PREFETCH_DISTANCE, Adjacency, neighbour_sum
from .functions import Matrix, exp, layer_norm, leaky_relu, linear, sin_cos
from .scaling import Moments, scale
from .simd import Vector, fold, full, load, maximum, prefetch, store, tile

BLOCK = 32


class Hrm(NamedTuple):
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
    hrm: Hrm,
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
