"""Scores a window with the CPU kernels, from a trained `Classifier`'s weights.

The messages from remembered edges are one kernel. The edge head is two: a pass over the nodes, and
one over the edges.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core import GraphSnapshot, State, inline, kernel
from ...deft import (
    KNOTS,
    MESSAGE_CHANNELS,
    Classifier,
    ContextAggregation,
    DeftEncoder,
    EdgeHead,
    layer_state,
)
from .layer import BLOCK, NODES_PER_CHUNK, Adjacency, KernelLayer, lane_order
from .simd import (
    Matrix,
    Width,
    fold,
    full,
    layer_norm,
    leaky_relu,
    linear,
    load,
    log1p,
    maximum,
    prefetch,
    store,
)
from .threads import map_chunks
from .weights import Moments, array, dense, empty, scale

_NODES_PER_CHUNK = 512


class KernelContext:
    """The kernels' counterpart of `ContextAggregation`. `lanes` [C] are from `lane_order`."""

    def __init__(self, context: ContextAggregation, lanes: Tensor) -> None:
        self._features, self._width = context.message.in_features, Width(len(lanes))
        self._weights = (
            Moments.of(context.scaler),
            dense(context.message.weight, context.message.bias),
            dense(context.out.weight[lanes]),
        )

    def add_to(self, h: Matrix, slot: NDArray[np.int64], attr: Matrix) -> None:
        """Add the messages to the embeddings `h` [N, C], in place."""
        if attr.shape != (len(slot), self._features):
            raise ValueError(f"the context's shape is {attr.shape}, for {len(slot)} edges")
        if slot[0] < 0 or slot[-1] >= 2 * len(h) or (slot[1:] < slot[:-1]).any():
            raise ValueError(f"the context's slots must ascend, and name the {len(h)} nodes")
        starts = np.concatenate([[0], np.bincount(slot, minlength=2 * len(h)).cumsum()])
        attr = np.require(attr, np.float32, ["C", "W"])
        map_chunks(_add, len(h), _NODES_PER_CHUNK, starts, attr, *self._weights, h, self._width)


@kernel
def _add(
    start: int,
    stop: int,
    starts: NDArray[np.int64],
    attr: Matrix,
    moments: Moments,
    message: Matrix,
    out: Matrix,
    h: Matrix,
    width: int,
) -> None:
    """Add the messages to `h[start:stop]`. `starts` has the first row of `attr` in each slot."""
    first = starts[2 * start]
    scaled = scale(attr[first : starts[2 * stop]], moments)
    by_direction = np.empty((2, MESSAGE_CHANNELS), np.float32)
    joined = by_direction.reshape(1, 2 * MESSAGE_CHANNELS)
    for i in range(start, stop):
        if starts[2 * i] == starts[2 * i + 2]:
            continue
        for direction in range(2):
            total = full(0.0, MESSAGE_CHANNELS)
            for row in range(starts[2 * i + direction], starts[2 * i + direction + 1]):
                total += maximum(linear(scaled, row - first, message, MESSAGE_CHANNELS), 0.0)
            store(by_direction, direction, log1p(total))
        store(h, i, load(h, i, width) + linear(joined, 0, out, width))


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


def has_kernels(network: Classifier) -> bool:
    """Whether the kernels can run this network: a binary DEFT-T of any size, on the CPU."""
    settings = network.settings
    complete = settings.spectral == "evolving" and settings.spatial and settings.hrm
    return (
        complete
        and settings.aggregator == "transformer"
        and type(network.encoder) is DeftEncoder
        and network.spec.classes == 2
        and network.device.type == "cpu"
    )


class KernelClassifier:
    """The kernels' counterpart of `Classifier.forward`. It copies the weights when it is built."""

    @torch.no_grad()
    def __init__(self, network: Classifier) -> None:
        assert isinstance(network.encoder, DeftEncoder)
        self._network, heads = network, network.settings.attention_heads
        self._lanes = lanes = lane_order(network.settings.hidden, heads)
        self._layers = [
            KernelLayer(layer, lanes, heads, None if n else Moments.of(network.node_scaler))
            for n, layer in enumerate(network.encoder.layers)
        ]
        self._edge_head = None
        if isinstance(network.head, EdgeHead):
            moments = Moments.of(network.edge_scaler, network.wavelet_count)
            self._edge_head = KernelEdgeHead(network.head, moments, lanes)
        self._context = KernelContext(network.context, lanes) if network.context else None

    @torch.no_grad()
    def __call__(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        h, edge_index, edge_attr = self._checked(snapshot)
        if not len(h):
            return np.empty(0, np.float32), state
        graph, evolved = Adjacency.of(edge_index, len(h)), {}
        for n, layer in enumerate(self._layers):
            h, own = layer(h, graph, layer_state(state, n), snapshot.gap)
            evolved |= {f"{n}.{name}": value for name, value in own.items()}
        if self._context and len(snapshot.context_slot):
            self._context.add_to(h, snapshot.context_slot, snapshot.context_attr)
        if self._edge_head:
            wavelets = np.empty((len(edge_attr), 0), np.float32)
            if self._network.wavelet_count:
                wavelets = self._network.wavelets(snapshot, evolved).contiguous().numpy()
            if wavelets.shape != (len(edge_attr), self._network.wavelet_count):
                raise ValueError(f"the walks' shape is {snapshot.walks.shape}")
            return self._edge_head(h, edge_index, edge_attr, wavelets), evolved
        embeddings = torch.from_numpy(h)[:, self._lanes.argsort()]
        return self._network.head(embeddings).squeeze(1).numpy(), evolved

    def _checked(self, snapshot: GraphSnapshot) -> tuple[NDArray, NDArray, NDArray]:
        """Validate the arrays: kernels check no index, and recompile for another array type."""
        x, edge_attr = (
            np.require(a, np.float32, ["C", "W"]) for a in (snapshot.x, snapshot.edge_attr)
        )
        edge_index = np.require(snapshot.edge_index, np.int64, ["C", "W"])
        spec = self._network.spec
        found = [x.shape[1:], edge_index.shape, edge_attr.shape]
        edges = edge_index.shape[-1]
        wanted = [(spec.node_features,), (2, edges), (edges, spec.edge_features)]
        if any(a != b for a, b in zip(found, wanted[: 3 if self._edge_head else 2], strict=False)):
            raise ValueError(f"the snapshot's shapes are {found}, and should be {wanted}")
        if edges and not 0 <= edge_index.min() <= edge_index.max() < len(x):
            raise ValueError(f"an edge names a node that is not among the {len(x)}")
        return x, edge_index, edge_attr
