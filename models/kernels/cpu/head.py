"""The edge head as two kernels: one pass over the nodes, and one over the edges."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core.jit import kernel
from ...deft.heads import KNOTS, EdgeHead
from .functions import Matrix, layer_norm, leaky_relu, linear
from .layer import NODES_PER_CHUNK
from .passes import BLOCK
from .scaling import Moments, scale
from .simd import Width, fold, load, prefetch, store
from .threads import map_chunks
from .weights import array, dense, empty

_EDGES_PER_CHUNK = 4_096
_PIECES = len(KNOTS) + 1


class _Weights(NamedTuple):
    """The head's weights for edges, with each feature's hinges as a piecewise linear table.

    Between two knots, a feature and all its hinges are one straight line. So each feature costs one
    row of `slopes` and one of `intercepts`, and not a row for each hinge.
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
        self._ends = (
            dense(head.src.weight[:, lanes], head.src.bias),
            dense(head.dst.weight[:, lanes]),
        )
        hinges = head.edge.weight.T.double().unflatten(0, (_PIECES, -1)).transpose(0, 1)
        at_zero = -torch.tensor([0, *KNOTS])[:, None] * hinges
        slopes, intercepts = (array(each.cumsum(1).flatten(0, 1)) for each in (hinges, at_zero))
        self._weights = _Weights(
            slopes,
            intercepts,
            dense(head.middle.weight, head.middle.bias),
            array(head.last.weight),
        )
        self._bias = head.last.bias.item()

    def __call__(self, h: Matrix, edge_index: NDArray[np.int64], edge_attr: Matrix) -> Matrix:
        """Return the edges' logits [E]. `h` [N, C] is overwritten."""
        as_src, logits = empty(*h.shape), empty(len(edge_attr), 1)
        map_chunks(_project, len(h), NODES_PER_CHUNK, h, *self._ends, as_src, self._width)
        edges = edge_index, edge_attr, self._moments, as_src, h, self._weights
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
    moments: Moments,
    as_src: Matrix,
    as_dst: Matrix,
    weights: _Weights,
    logits: Matrix,
    width: int,
) -> None:
    """Write the `logits` of the edges from `start` to `stop`, without the last bias."""
    scaled, block = scale(edge_attr[start:stop], moments), np.empty((BLOCK, width), np.float32)
    for first in range(start, stop, BLOCK):
        size = min(BLOCK, stop - first)
        for b in range(size):
            e, ahead = first + b, min(first + b + 2, stop - 1)
            prefetch(as_src, edge_index[0, ahead], width)
            prefetch(as_dst, edge_index[1, ahead], width)
            hidden = load(as_src, edge_index[0, e], width) + load(as_dst, edge_index[1, e], width)
            for k in range(scaled.shape[1]):
                value = scaled[e - start, k]
                row = k * _PIECES + min(max(int(value + np.float32(1 - KNOTS[0])), 0), _PIECES - 1)
                hidden += value * load(weights.slopes, row, width)
                hidden += load(weights.intercepts, row, width)
            store(block, b, leaky_relu(hidden))
        for b in range(size):
            hidden = leaky_relu(linear(block, b, weights.middle, width))
            store(logits, first + b, fold(hidden * load(weights.last, 0, width), 1))
