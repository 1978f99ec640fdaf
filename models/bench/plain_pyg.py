"""DEFT-T as one would first write it in PyG: what the tuned paths are measured against.

It reads a trained network's weights, and follows the equations with no regard for memory. Every
product with the graph is a round of message passing, and one recurrence serves all scales.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import layer_norm, leaky_relu, linear

from ..core.pyg import MessagePassing, add_self_loops, gcn_norm, remove_self_loops, to_undirected
from ..core.scaling import bound, signed_log1p
from ..core.snapshot import GraphSnapshot
from ..core.state import State
from ..deft.heads import KNOTS
from ..deft.layer import encode_gap


class _WeightedSum(MessagePassing):
    """The weighted sum of neighbours, `Σ_j w_ij x_j`, by PyG's message passing."""

    def forward(self, x: Tensor, edge_index: Tensor, weight: Any) -> Tensor:
        return self.propagate(edge_index, x=x, weight=weight)

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:  # pyright: ignore
        return weight[:, None] * x_j


class PlainPygPredictor:
    """A plain PyG `Predictor` for a trained edge classifier of one layer."""

    def __init__(self, network: Any) -> None:
        self._network, self._sum = network, _WeightedSum()

    @torch.no_grad()
    def __call__(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        network, head = self._network, self._network.head
        arrays = snapshot.x, snapshot.edge_index, snapshot.edge_attr
        x, edge_index, edge_attr = (torch.from_numpy(each).to(network.device) for each in arrays)
        h, state = self._layer(network.node_scaler(x), edge_index, state, snapshot.gap)
        if network.context is not None:
            slot, attr = map(network.tensor, (snapshot.context_slot, snapshot.context_attr))
            h = h + network.context(len(h), slot, attr)

        h, e = layer_norm(h, h.shape[1:]), network.edge_scaler(edge_attr)
        if network.wavelet_count:
            e = torch.cat([e, bound(signed_log1p(network.wavelets(snapshot, state)))], dim=1)
        joined = [h[edge_index[0]], h[edge_index[1]], e, *((e - knot).relu() for knot in KNOTS)]
        first = torch.cat([head.src.weight, head.dst.weight, head.edge.weight], dim=1)
        logits = head.output_layers(linear(torch.cat(joined, dim=1), first, head.src.bias))
        return logits.squeeze(1).cpu().numpy(), state

    def _layer(self, x: Tensor, edges: Tensor, state: State, gap: int) -> tuple[Tensor, State]:
        [layer], nodes = self._network.encoder.layers, len(x)
        simple = to_undirected(remove_self_loops(edges)[0], num_nodes=nodes)
        looped, _ = add_self_loops(simple, num_nodes=nodes)
        adjacency = gcn_norm(simple, num_nodes=nodes, add_self_loops=False)
        gcn_adjacency = gcn_norm(looped, num_nodes=nodes, add_self_loops=False)
        h, evolved = layer.embed(x), {}

        def convolve(name: str, gnn: Any) -> Tensor:
            weight = evolved[name] = gnn.evolution(h, state.get(name))
            return leaky_relu(self._sum(linear(h, gnn.gain * weight), *gcn_adjacency))

        filters = layer.spectral.generate_filters(
            convolve("0.spectral", layer.spectral.gnn).mean(0)
        )
        coefficients, terms = layer.spectral.channel_coefficients(filters), [h]
        for k in range(1, len(coefficients)):
            shifted = -self._sum(terms[-1], *adjacency)
            terms.append(shifted if k == 1 else 2 * shifted - terms[-2])
        filtered: Any = sum(c * term for c, term in zip(coefficients, terms, strict=True))

        local, time = convolve("0.spatial", layer.spatial), h.new_full((nodes, 1), encode_gap(gap))
        h, block = h + layer.hrm(torch.cat([filtered, local, time], dim=1)), layer.aggregation
        h = h + block.attention(block.norm(h), looped)
        return h + block.mlp(block.norm(h)), evolved | {"0.filters": filters}
