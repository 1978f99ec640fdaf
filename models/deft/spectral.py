"""The spectral module, ESpectral: wavelets whose filters are drawn from each window."""

import torch
from torch import Tensor, nn

from ..core.settings import DeftSettings
from .graph import Graph
from .mlp import Mlp
from .spatial import Spatial
from .wavelets import apply_filter, rescalings


class Spectral(nn.Module):
    """`H' = Σ_j a_j ⊙ g_t(s_j L) H`, with one filter `g_t` for each head's share of the channels.

    The filters' coefficients are equation 3, `c_t = c + W_2 σ(W_1 Pool(GNN_t(H)))`, where the
    GNN's weights evolve. The static ablation keeps only `c`, which starts as the all-pass filter.
    """

    rescalings: Tensor

    def __init__(self, settings: DeftSettings) -> None:
        super().__init__()
        channels, heads, order = settings.hidden, settings.filter_heads, settings.order
        scales = len(settings.scales)
        self.base = nn.Parameter(torch.eye(1, order).repeat(heads, 1))
        self.mix = nn.Parameter(torch.full((scales, channels), 1 / scales))
        self.register_buffer("rescalings", rescalings(order, settings.scales), persistent=False)
        self.gnn = None
        if settings.spectral == "evolving":
            self.gnn = Spatial(channels, reads_input=settings.evolution == "input")
            self.mlp = Mlp(channels, channels, heads * order, output_bias=False)

    def filters(
        self, h: Tensor, graph: Graph, weight: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """`h` [N, C] and `W_{t−1}` give the coefficients `c_t` [heads, M] and `W_t`."""
        if self.gnn is None:
            return self.base, None
        convolved, weight = self.gnn(h, graph, weight)
        return self.draw(convolved.mean(0)), weight

    def draw(self, pooled: Tensor) -> Tensor:
        """The GNN's mean output [C] gives `c_t`."""
        return self.base + self.mlp(pooled).view_as(self.base)

    def coefficients(self, filters: Tensor) -> Tensor:
        """Each channel's own [M, C]. Filtering is linear, so the scales share one recurrence."""
        by_scale = self.rescalings.to(filters.dtype) @ filters.T  # [scales, M, heads]
        by_channel = by_scale.repeat_interleave(self.mix.shape[1] // len(filters), dim=2)
        return (by_channel * self.mix[:, None]).sum(0)

    def forward(self, h: Tensor, graph: Graph, filters: Tensor) -> Tensor:
        """`h` [N, C] and `c_t` [heads, M] give `H'` [N, C]."""
        return apply_filter(h, graph, self.coefficients(filters))
