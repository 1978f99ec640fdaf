"""The messages from remembered edges, as one kernel."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ...core.jit import kernel
from ...deft.context import MESSAGE_CHANNELS, ContextAggregation
from .functions import Matrix, linear, log1p
from .scaling import Moments, scale
from .simd import Width, full, load, maximum, store
from .threads import map_chunks
from .weights import dense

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
    """For the nodes from `start` to `stop`. `starts` has the first row of `attr` in each slot."""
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
