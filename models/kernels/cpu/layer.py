"""A DEFT layer as a series of kernels. What runs once a window stays with the torch modules."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.state import State
from ...deft.layer import encode_gap
from . import passes
from .adjacency import Adjacency
from .functions import Matrix
from .scaling import Moments
from .simd import Width
from .threads import map_chunks
from .weights import array, dense, empty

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
        self._hrm = passes.Hrm(
            dense(spectral[:, lanes], views.bias),
            dense(spatial),
            dense(phases.weight, phases.bias),
            dense(sin, waves.bias),
            dense(cos),
            dense(out.weight[lanes], out.bias[lanes]),
        )

        attention, mlp = layer.aggregation.attention, layer.aggregation.mlp
        query, key, value = attention.lin_query, attention.lin_key, attention.lin_value
        self._attention = passes.Attention(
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

        summary = mean(run(passes.embed, x, self._moments, self._embed, h))[:, lanes.argsort()]
        gnns = {"spatial": spatial, "spectral": spectral.gnn}
        state = {name: gnn.evolution(summary, state.get(name)) for name, gnn in gnns.items()}
        evolved = [dense(gnn.gain * state[name][:, lanes]) for name, gnn in gnns.items()]
        state["filters"] = spectral.generate_filters(
            mean(run(passes.convolve, graph, h, *evolved, local))[0]
        )

        coefficients = array(spectral.channel_coefficients(state["filters"])[:, lanes])
        for k in reversed(range(len(coefficients))):
            filtered, spare = spare, filtered
            run(passes.clenshaw_step, graph, h, coefficients, k, spare, filtered)

        timed = array(torch.from_numpy(self._hrm.spectral))
        timed[-1] += encode_gap(gap) * self._time
        hrm, products = self._hrm._replace(spectral=timed), passes.Attention(filtered, local, spare)
        run(passes.join, filtered, local, hrm, self._attention, h, products)
        run(passes.aggregate, graph, products, *self._mlp, h, self._heads)
        return h, state
