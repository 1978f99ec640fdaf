"""Classification heads: MLPs from node embeddings to logits."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, leaky_relu, linear

from ..core.dropout import Dropout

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
