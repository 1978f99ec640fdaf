"""From node embeddings to logits."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, leaky_relu

KNOTS = (-1.0, 0.0, 1.0, 2.0, 3.0)  # in standard deviations, one apart


class Head(nn.Module):
    """The last two layers of an MLP."""

    def __init__(self, channels: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.middle = nn.Linear(channels, channels)
        self.last = nn.Linear(channels, outputs)

    @property
    def bias(self) -> Tensor:
        return self.last.bias

    def finish(self, hidden: Tensor) -> Tensor:
        return self.last(leaky_relu(self.middle(self.dropout(leaky_relu(hidden)))))


class NodeHead(Head):
    """`MLP(h_i)`."""

    def __init__(self, channels: int, outputs: int, dropout: float) -> None:
        super().__init__(channels, outputs, dropout)
        self.first = nn.Linear(channels, channels)

    def forward(self, h: Tensor) -> Tensor:
        return self.finish(self.first(h))


class EdgeHead(Head):
    """`MLP(h_src ‖ h_dst ‖ e)`. The first layer runs once a node, not once an edge.

    Each edge feature also comes with hinges at fixed knots. Fraud often starts at a sharp limit,
    which a plain MLP takes many epochs to carve out.
    """

    def __init__(self, channels: int, edge_features: int, outputs: int, dropout: float) -> None:
        super().__init__(channels, outputs, dropout)
        self.src = nn.Linear(channels, channels)
        self.dst = nn.Linear(channels, channels, bias=False)
        self.edge = nn.Linear(edge_features * (1 + len(KNOTS)), channels, bias=False)

    def forward(self, h: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        """`h` [N, C], `edge_index` [2, E] and `edge_attr` [E, F] give [E, outputs]."""
        h, (src, dst) = layer_norm(h, h.shape[1:]), edge_index
        # Unlike indexing with brackets, index_select has a repeatable gradient on the CPU.
        ends = self.src(h).index_select(0, src) + self.dst(h).index_select(0, dst)
        hinged = torch.cat([edge_attr, *((edge_attr - knot).relu() for knot in KNOTS)], dim=1)
        return self.finish(ends + self.edge(hinged))
