"""The spectral module, ESpectral: graph wavelets whose filters are generated for each window."""

import torch
from torch import Tensor, nn

from ..core.settings import DeftSettings
from .graph import Graph
from .mlp import Mlp
from .spatial import Spatial
from .wavelets import apply_filter, rescalings


class Spectral(nn.Module):
    """Multi-scale wavelet filtering, with one Chebyshev filter for each head's channels.

        c_t = c + MLP(mean(GNN_t(H)))     the filters' coefficients: the paper's equation 3
        H'  = Σ_j a_j ⊙ g_t(s_j L) H      `g_t` has the coefficients `c_t`; `s_j` are the scales

    The GNN's weights evolve. The static ablation keeps only `c`, which starts as the all-pass
    filter.

    `H` holds the embeddings of N nodes in C = `settings.hidden` channels, and `L` is the graph's
    normalised Laplacian. A *filter* is one head's M = `settings.order` Chebyshev coefficients.

    Attributes:
        base: The learnt filters `c` [heads, M], to which each window adds its own change.
        mix: The weight `a` [scales, C] of each scale in each channel.
    """

    rescalings: Tensor

    def __init__(self, settings: DeftSettings) -> None:
        super().__init__()
        channels, heads, order = settings.hidden, settings.filter_heads, settings.order
        scales = len(settings.scales)
        all_pass = torch.eye(1, order)  # [1, 0, …, 0]: only the constant term
        self.base = nn.Parameter(all_pass.repeat(heads, 1))
        self.mix = nn.Parameter(torch.full((scales, channels), 1 / scales))
        self.register_buffer("rescalings", rescalings(order, settings.scales), persistent=False)
        self.gnn = None
        if settings.spectral == "evolving":
            self.gnn = Spatial(channels, reads_input=settings.evolution == "input")
            self.mlp = Mlp(channels, channels, heads * order, output_bias=False)

    def evolve_filters(
        self, h: Tensor, graph: Graph, weight: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """Return `c_t` [heads, M] and the GNN's `W_t`, from `h` [N, C] and `W_{t−1}`."""
        if self.gnn is None:
            return self.base, None
        convolved, weight = self.gnn(h, graph, weight)
        return self.generate_filters(convolved.mean(0)), weight

    def generate_filters(self, pooled: Tensor) -> Tensor:
        """Return `c_t` [heads, M], from the GNN's mean output [C]."""
        return self.base + self.mlp(pooled).view_as(self.base)

    def channel_coefficients(self, filters: Tensor) -> Tensor:
        """Each channel's coefficients [M, C], with the scales summed, as filtering is linear."""
        by_scale = self.rescalings.to(filters.dtype) @ filters.T  # [scales, M, heads]
        by_channel = by_scale.repeat_interleave(self.mix.shape[1] // len(filters), dim=2)
        return (by_channel * self.mix[:, None]).sum(0)

    def forward(self, h: Tensor, graph: Graph, filters: Tensor) -> Tensor:
        """Return `H'` [N, C], from `h` [N, C] and `c_t` [heads, M]."""
        return apply_filter(h, graph, self.channel_coefficients(filters))
