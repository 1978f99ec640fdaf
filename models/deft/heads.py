"""Classification heads, from node embeddings to logits, and their further inputs.

Those are the messages over edges of earlier windows, and the wavelet that is centred on an edge's
source.
"""

from functools import cache

import numpy as np
import torch
from numpy.polynomial.chebyshev import cheb2poly
from torch import Tensor, nn
from torch.nn.functional import layer_norm, leaky_relu, linear

from ..core import Dropout, Scaler

MESSAGE_CHANNELS = 32


class ContextAggregation(nn.Module):
    """What a node's remembered edges add to its embedding, with their direction and features.

        m_d(i) = log(1 + Σ_{e ∈ context(i, d)} relu(Linear(e)))     for d = paid, was paid
        h_i   += Linear(m_paid(i) ‖ m_was paid(i))

    A remembered edge stands for all the payments of one pair, so parallel edges are aggregated
    before neighbours are. The sum can count neighbours of a kind, which a mean cannot, and the
    logarithm keeps a busy account in range. A node with no context gets zeros.

    Args:
        features: The number of a remembered edge's features.
        channels: The width C of the embeddings.
    """

    def __init__(self, features: int, channels: int) -> None:
        super().__init__()
        self.scaler = Scaler(features)
        self.message = nn.Linear(features, MESSAGE_CHANNELS)
        self.out = nn.Linear(2 * MESSAGE_CHANNELS, channels, bias=False)

    def forward(self, nodes: int, slot: Tensor, attr: Tensor) -> Tensor:
        """Return [nodes, C], from `GraphSnapshot`'s `context_slot` and `context_attr`."""
        sums = _sum_by_slot(self.message(self.scaler(attr)).relu(), slot, 2 * nodes)
        return self.out(sums.log1p().view(nodes, 2 * MESSAGE_CHANNELS))


def _sum_by_slot(messages: Tensor, slot: Tensor, slots: int) -> Tensor:
    if messages.is_cpu:
        return messages.new_zeros(slots, MESSAGE_CHANNELS).index_add(0, slot, messages)
    # On a GPU, index_add's threads add in whatever order they come, so its rounding would vary.
    starts = torch.searchsorted(slot, torch.arange(slots + 1, device=slot.device))
    return torch.segment_reduce(messages, "sum", offsets=starts, unsafe=True)


# Normalised walks are small, so a wavelet is measured in these units before it is log-scaled.
UNIT = 1e-3


def pair_wavelets(walks: Tensor, filters: Tensor) -> Tensor:
    """Each filter's wavelet between the ends of each edge, as [E, signals · heads].

        ψ(u, v) = Σ_k c_k T_k(L − I)[u, v],   where L − I = −Â

    Two embeddings cannot say how their nodes are related; this can. A polynomial in `Â` has, at
    [u, v], only the walks from u to v, so no filter need be applied to the whole remembered graph.
    Walks longer than those given count as none.

    Args:
        walks: [E, signals, lengths]. `Âᵏ[u, v]` for k = 1, 2, …
        filters: [heads, M]. The window's Chebyshev coefficients `c`.
    """
    by_length = filters @ _powers(filters.shape[1], walks.shape[2]).to(filters)
    return (walks @ (by_length.T / UNIT)).flatten(1)


@cache
def _powers(order: int, lengths: int) -> Tensor:
    """[order, lengths]. The coefficient of `Âᵏ` in each `T_m(−Â)`, for k = 1, 2, …"""
    powers = np.zeros((order, max(order, lengths + 1)))
    for m in range(order):
        powers[m, : m + 1] = (-1) ** m * cheb2poly(np.eye(order)[m])
    return torch.from_numpy(powers[:, 1 : lengths + 1])


KNOTS = (-1.0, 0.0, 1.0, 2.0, 3.0)  # in standard deviations, one apart


class Head(nn.Module):
    """The last two layers of a three-layer MLP. A subclass adds the first."""

    def __init__(self, channels: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.middle = nn.Linear(channels, channels)
        self.last = nn.Linear(channels, outputs)

    @property
    def bias(self) -> Tensor:
        return self.last.bias

    def output_layers(self, hidden: Tensor) -> Tensor:
        """Map the first layer's output [rows, C] to logits [rows, outputs]."""
        return self.last(leaky_relu(self.middle(self.dropout(leaky_relu(hidden)))))


class NodeHead(Head):
    """The node classifier: `MLP(h_i)`, from embeddings [N, C] to logits [N, outputs]."""

    def __init__(self, channels: int, outputs: int, dropout: float) -> None:
        super().__init__(channels, outputs, dropout)
        self.first = nn.Linear(channels, channels)

    def forward(self, h: Tensor) -> Tensor:
        return self.output_layers(self.first(h))


class EdgeHead(Head):
    """The edge classifier, which reads both ends' embeddings and the edge's features `e`.

        MLP(h_src ‖ h_dst ‖ e ‖ relu(e − knot) for each knot)

    The hinges are there because fraud often starts at a sharp limit, which a plain MLP takes many
    epochs to learn. The embeddings' part of the first layer runs once a node, not once an edge.
    """

    def __init__(self, channels: int, edge_features: int, outputs: int, dropout: float) -> None:
        super().__init__(channels, outputs, dropout)
        self.src = nn.Linear(channels, channels)
        self.dst = nn.Linear(channels, channels, bias=False)
        self.edge = nn.Linear(edge_features * (1 + len(KNOTS)), channels, bias=False)

    def forward(self, h: Tensor, edge_index: Tensor, *edge_attr: Tensor) -> Tensor:
        """Return logits [E, outputs] of `h` [N, C], `edge_index` [2, E] and `edge_attr` [E, F].

        The features may come in blocks of columns, so that only those that need a gradient get one.
        """
        h, (src, dst) = layer_norm(h, h.shape[1:]), edge_index
        # Unlike indexing with brackets, index_select has a repeatable gradient on the CPU.
        hidden = self.src(h).index_select(0, src) + self.dst(h).index_select(0, dst)
        by_piece = self.edge.weight.unflatten(1, (1 + len(KNOTS), -1))
        weights = by_piece.split([each.shape[1] for each in edge_attr], dim=2)
        for block, weight in zip(edge_attr, weights, strict=True):
            hinged = torch.cat([block, *((block - knot).relu_() for knot in KNOTS)], dim=1)
            hidden = hidden + linear(hinged, weight.flatten(1))
        return self.output_layers(hidden)
