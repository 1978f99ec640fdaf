"""The edge head as two kernels: one pass over the nodes, and one over the edges."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core.jit import inline, kernel
from ...deft.heads import KNOTS, EdgeHead
from .functions import Matrix, layer_norm, leaky_relu, linear
from .layer import NODES_PER_CHUNK
from .passes import BLOCK
from .scaling import Moments, scale
from .simd import Width, fold, load, prefetch, store
from .threads import map_chunks
from .weights import array, dense, empty

_EDGES_PER_CHUNK = 4_096
_EDGES_PER_TILE = 64  # whose features stay in the first-level cache while they are scaled
_PIECES = len(KNOTS) + 1


class _Weights(NamedTuple):
    """The head's weights for edges, with each feature's hinges as a piecewise linear table.

    Between two knots, a feature and all its hinges are one straight line. So each feature costs one
    row of `slopes` and one of `intercepts`, and not a row for each hinge. Over half of all
    features are 0, and cost nothing: what each adds at 0 is in the bias, and not in its intercepts.
    """

    slopes: Matrix  # [features · pieces, C]
    intercepts: Matrix
    middle: Matrix
    last: Matrix


class KernelEdgeHead:
    """The kernels' counterpart of `EdgeHead`, with the scaler's `moments` of the edge features.

    `lanes` [C] is the order of the embeddings' channels, from `lane_order`.
    """

    def __init__(self, head: EdgeHead, moments: Moments, lanes: Tensor) -> None:
        self._width, self._moments = Width(len(lanes)), moments
        hinges = head.edge.weight.T.double().unflatten(0, (_PIECES, -1)).transpose(0, 1)
        knots = torch.tensor([0, *KNOTS])
        zeros = torch.from_numpy(scale(np.zeros((1, len(hinges)), np.float32), moments)).T.double()
        bent = torch.cat([zeros, (zeros - knots[1:]).relu()], dim=1)
        of_zero = (bent[:, :, None] * hinges).sum(1, keepdim=True)
        slopes = array(hinges.cumsum(1).flatten(0, 1))
        intercepts = array(((-knots[:, None] * hinges).cumsum(1) - of_zero).flatten(0, 1))
        self._ends = (
            dense(head.src.weight[:, lanes], head.src.bias + of_zero.sum((0, 1)).float()),
            dense(head.dst.weight[:, lanes]),
        )
        self._weights = _Weights(
            slopes,
            intercepts,
            dense(head.middle.weight, head.middle.bias),
            array(head.last.weight),
        )
        self._bias = head.last.bias.item()

    def __call__(
        self, h: Matrix, edge_index: NDArray[np.int64], edge_attr: Matrix, wavelets: Matrix
    ) -> Matrix:
        """Return the edges' logits [E]. `h` [N, C] is overwritten."""
        as_src, logits = empty(*h.shape), empty(len(edge_attr), 1)
        map_chunks(_project, len(h), NODES_PER_CHUNK, h, *self._ends, as_src, self._width)
        edges = edge_index, edge_attr, wavelets, self._moments, as_src, h, self._weights
        map_chunks(_score, len(logits), _EDGES_PER_CHUNK, *edges, logits, self._width)
        return logits[:, 0] + np.float32(self._bias)


@kernel
def _project(
    start: int, stop: int, h: Matrix, src: Matrix, dst: Matrix, as_src: Matrix, width: int
) -> None:
    """Each node's term in the first layer: as a source into `as_src`, as a target into `h`."""
    for first in range(start, stop, BLOCK):
        block = range(first, min(first + BLOCK, stop))
        for i in block:
            store(h, i, layer_norm(load(h, i, width), width))
        for i in block:
            store(as_src, i, linear(h, i, src, width))
        for i in block:
            store(h, i, linear(h, i, dst, width))


@kernel
def _score(
    start: int,
    stop: int,
    edge_index: NDArray[np.int64],
    edge_attr: Matrix,
    wavelets: Matrix,
    moments: Moments,
    as_src: Matrix,
    as_dst: Matrix,
    weights: _Weights,
    logits: Matrix,
    width: int,
) -> None:
    """Write the `logits` of the edges from `start` to `stop`, without the last bias."""
    own = edge_attr.shape[1]
    raw = np.empty((_EDGES_PER_TILE, own + wavelets.shape[1]), np.float32)
    block, non_zero = np.empty((BLOCK, width), np.float32), np.empty(raw.shape[1], np.uint32)
    for tile in range(start, stop, _EDGES_PER_TILE):
        count = min(_EDGES_PER_TILE, stop - tile)
        for n in range(count):
            _copy(edge_attr[tile + n], raw[n, :own])
            _copy(wavelets[tile + n], raw[n, own:])
        scaled = scale(raw[:count], moments)
        for first in range(0, count, BLOCK):
            size = min(BLOCK, count - first)
            for b in range(size):
                e, ahead = tile + first + b, min(tile + first + b + 2, stop - 1)
                prefetch(as_src, edge_index[0, ahead], width)
                prefetch(as_dst, edge_index[1, ahead], width)
                hidden = load(as_src, edge_index[0, e], width)
                hidden += load(as_dst, edge_index[1, e], width)
                for n in range(_find_non_zero(raw[first + b], non_zero)):
                    value = scaled[first + b, non_zero[n]]
                    row = non_zero[n] * _PIECES + _piece(value)
                    hidden += value * load(weights.slopes, row, width) + load(
                        weights.intercepts, row, width
                    )
                store(block, b, leaky_relu(hidden))
            for b in range(size):
                hidden = leaky_relu(linear(block, b, weights.middle, width))
                store(logits, tile + first + b, fold(hidden * load(weights.last, 0, width), 1))


@inline
def _copy(source: Matrix, target: Matrix) -> None:
    for n in range(len(source)):
        target[n] = source[n]


@inline
def _find_non_zero(values: Matrix, positions: NDArray[np.uint32]) -> int:
    """List the positions of the values that are not 0, with no branch, and count them."""
    count = np.uint64(0)
    for n in range(len(values)):
        positions[count] = n
        count += np.uint64(values[n] != 0)
    return int(count)


@inline
def _piece(value: float) -> int:
    return min(max(int(value + np.float32(1 - KNOTS[0])), 0), _PIECES - 1)
