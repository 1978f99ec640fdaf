"""From node embeddings to logits."""

from torch import Tensor, nn


class NodeHead(nn.Sequential):
    """`MLP(h_i)`."""

    def __init__(self, channels: int, outputs: int, dropout: float) -> None:
        super().__init__(nn.Linear(channels, channels), _finish(channels, outputs, dropout))


class EdgeHead(nn.Module):
    """`MLP(h_src ‖ h_dst ‖ e)`. The first layer runs once a node, not once an edge."""

    def __init__(self, channels: int, edge_features: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.src = nn.Linear(channels, channels)
        self.dst = nn.Linear(channels, channels, bias=False)
        self.edge = nn.Linear(edge_features, channels, bias=False) if edge_features else None
        self.finish = _finish(channels, outputs, dropout)

    def forward(self, h: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        """`h` [N, C], `edge_index` [2, E] and `edge_attr` [E, F] give [E, outputs]."""
        # Unlike indexing with brackets, index_select has a repeatable gradient on the CPU.
        src, dst = edge_index
        hidden = self.src(h).index_select(0, src) + self.dst(h).index_select(0, dst)
        return self.finish(hidden if self.edge is None else hidden + self.edge(edge_attr))


def _finish(channels: int, outputs: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.LeakyReLU(),
        nn.Dropout(dropout),
        nn.Linear(channels, channels),
        nn.LeakyReLU(),
        nn.Linear(channels, outputs),
    )
