"""The aggregation module, which makes the paper's variants: DEFT-T, DEFT-GAT and DEFT-MLP."""

from torch import Tensor, nn

from ..core.dropout import Dropout
from ..core.pyg import GATConv, TransformerConv
from ..core.settings import DeftSettings
from .graph import Graph
from .mlp import Mlp


class Aggregation(nn.Module):
    """Attention over neighbours and an MLP, as one pre-norm transformer block.

        H ← H + Attention(LayerNorm(H))
        H ← H + MLP(LayerNorm(H))

    A node attends to itself and its neighbours, by `softmax_j(q_i·k_j / √d)` in DEFT-T and by
    GAT's scores in DEFT-GAT. DEFT-MLP skips the first line.
    """

    def __init__(self, settings: DeftSettings) -> None:
        super().__init__()
        channels, heads = settings.hidden, settings.attention_heads
        self.attention: nn.Module | None = None
        if settings.aggregator == "transformer":
            self.attention = TransformerConv(channels, channels // heads, heads, root_weight=False)
            # PyG builds the skip connection's weights even when they are not to be used.
            self.attention.register_module("lin_skip", None)
            # A bias on the keys shifts all of a node's scores alike, which the softmax undoes.
            self.attention.lin_key.register_parameter("bias", None)
        elif settings.aggregator == "gat":
            self.attention = GATConv(channels, channels // heads, heads, add_self_loops=False)
        self.norm = nn.LayerNorm(channels, elementwise_affine=False)
        self.mlp = Mlp(channels, channels, channels)
        self.dropout = Dropout(settings.dropout)

    def forward(self, h: Tensor, graph: Graph) -> Tensor:
        """Map embeddings [N, C] to [N, C]."""
        if self.attention is not None:
            h = h + self.dropout(graph.attend(self.attention, self.norm(h)))
        return h + self.dropout(self.mlp(self.norm(h)))
