"""The paper's modules, of which a `DeftLayer` is made.

Weights evolve between windows (equation 4). ESpatial is a graph convolution, and ESpectral has
graph wavelets, as Chebyshev series (equation 2), whose filters are generated for each window. The
homogeneous representation module (HRM) merges their views of each node. The aggregation module
makes the variants DEFT-T, DEFT-GAT and DEFT-MLP.
"""

import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, linear

from ..core import DeftSettings, Dropout
from .graph import Graph


class Mlp(nn.Sequential):
    """A two-layer perceptron, `last(LeakyReLU(first(x)))`: [N, inputs] to [N, outputs].

    It is a `Sequential` because stored weights are named by position. Code uses the names.
    """

    def __init__(self, inputs: int, hidden: int, outputs: int, *, output_bias: bool = True) -> None:
        super().__init__(
            nn.Linear(inputs, hidden), nn.LeakyReLU(), nn.Linear(hidden, outputs, bias=output_bias)
        )

    @property
    def first(self) -> nn.Linear:
        return cast(nn.Linear, self[0])

    @property
    def last(self) -> nn.Linear:
        return cast(nn.Linear, self[-1])


class Evolution(nn.Module):
    """A GRU whose hidden state is a layer's weight matrix `W` [C, C].

        W_t = GRU(anchor + Linear(mean(H_t)), W_{t−1})

    Each row of `W` is one hidden state of a shared GRU, so its entries always stay in [−1, 1].
    `anchor` [C, C] gives each row a learned input of its own. Without it the rows would converge,
    and a long stream would leave `W` with rank one.

    Args:
        channels: C.
        reads_input: False drops the term in `H_t`.
    """

    def __init__(self, channels: int, *, reads_input: bool) -> None:
        super().__init__()
        self.initial = nn.Parameter(torch.empty(channels, channels).uniform_(-1, 1))
        self.anchor = nn.Parameter(torch.randn(channels, channels))
        self.summary = nn.Linear(channels, channels) if reads_input else None
        self.gru = nn.GRUCell(channels, channels)

    def forward(self, h: Tensor, weight: Tensor | None) -> Tensor:
        """Return `W_t`, from `h` [N, C] and `W_{t−1}`, which is None before the first window."""
        drive = self.anchor if self.summary is None else self.anchor + self.summary(h.mean(0))
        return self.gru(drive, self.initial.tanh() if weight is None else weight)


class Spatial(nn.Module):
    """A graph convolution `H' = σ(Â H W_tᵀ)`, whose weights `W_t` evolve between windows.

    `Â` is the normalised adjacency with self-loops. The arguments are those of `Evolution`.
    """

    def __init__(self, channels: int, *, reads_input: bool) -> None:
        super().__init__()
        self.evolution = Evolution(channels, reads_input=reads_input)
        # The GRU's entries are of order one; this brings them to the size of a layer's weights.
        self.gain = 2 / channels**0.5

    def forward(self, h: Tensor, graph: Graph, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return `H'` [N, C] and `W_t`, from `h` [N, C] and `W_{t−1}` [C, C] or None."""
        evolved: Tensor = self.evolution(h, weight)
        return self.convolve(h, graph, evolved), evolved

    def convolve(self, h: Tensor, graph: Graph, weight: Tensor) -> Tensor:
        """Return `H'` [N, C] under a given `W_t`."""
        return leaky_relu(linear(graph.propagate(h), self.gain * weight))


# Graph wavelets as Chebyshev series: equation 2, and the rescaling trick. A filter of order M is
# `g(λ) = Σ_{k<M} c_k T_k(λ − 1)`, for the Laplacian's λ in [0, 2].

_QUADRATURE_POINTS = 4_096


def rescalings(order: int, scales: Sequence[float]) -> Tensor:
    """One matrix [M, M] for each scale `s`, taking the coefficients of `g(λ)` to those of `g(sλ)`.

    Above 2, `sλ` leaves the polynomials' domain, where they explode, so it is clamped there and
    the result is projected back on them. For `s ≤ 1` nothing is clamped, and this is exact.
    """
    points = max(_QUADRATURE_POINTS, order)
    theta = (torch.arange(points, dtype=torch.float64) + 0.5) * math.pi / points
    k = torch.arange(order, dtype=torch.float64)[:, None]
    projection = torch.cos(k * theta) * torch.where(k == 0, 1.0, 2.0) / points
    scaled = [(scale * (theta.cos() + 1)).clamp(max=2) - 1 for scale in scales]
    return torch.stack([projection @ torch.cos(k * y.acos()).T for y in scaled])


def apply_filter(x: Tensor, graph: Graph, coefficients: Tensor) -> Tensor:
    """`g(L) x`, for `x` [N, C] and each channel's own `coefficients` [M, C]."""
    previous, current = x, x
    out = coefficients[0] * x
    for k in range(1, len(coefficients)):
        shifted = graph.apply_shifted_laplacian(current)
        previous, current = current, shifted if k == 1 else 2 * shifted - previous
        out = out.addcmul(coefficients[k], current)
    return out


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


def fourier_features(v: Tensor) -> Tensor:
    """`sin v ‖ cos v`. The inner product of two of these depends only on `v_i − v_j`."""
    return torch.cat([v.sin(), v.cos()], dim=-1)


class Hrm(nn.Module):
    """Merges the spectral view `v_g`, the spatial view `v_l` and the time `t` by Fourier features.

        v = MLP(v_g ‖ v_l ‖ t)
        out = MLP(sin v ‖ cos v)

    Args:
        inputs: The width of the concatenated views.
        channels: C, the width of `v` and of the output.
    """

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.phases = Mlp(inputs, channels, channels)
        self.out = Mlp(2 * channels, channels, channels)

    def forward(self, joined: Tensor) -> Tensor:
        """Map the concatenated views [N, inputs] to [N, C]."""
        return self.out(fourier_features(self.phases(joined)))


class DotProductAttention(nn.Module):
    """Each node's mean of its neighbours' values, weighed by `softmax_j(q_i·k_j / √d)`.

    It equals PyG's `TransformerConv` with no skip connection, and has its parameters' names. So the
    default model is loaded without PyG, whose import takes seconds.
    """

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads, self.out_channels = heads, channels // heads
        # A bias on the keys would shift all of a node's scores alike, which the softmax undoes.
        self.lin_key = nn.Linear(channels, channels, bias=False)
        self.lin_query = nn.Linear(channels, channels)
        self.lin_value = nn.Linear(channels, channels)

    def forward(self, h: Tensor, edge_index: Tensor) -> Tensor:
        """Map `h` [N, C] to [N, C]. Each node must be the second end of some edge."""
        (neighbour, node), layers = edge_index, (self.lin_query, self.lin_key, self.lin_value)
        query, key, value = (each(h).unflatten(1, (self.heads, -1)) for each in layers)
        scores = (query.index_select(0, node) * key.index_select(0, neighbour)).sum(2)
        scores, zeros = scores / self.out_channels**0.5, h.new_zeros(len(h), self.heads)
        by_head = node[:, None].expand_as(scores)
        highest = zeros.scatter_reduce(0, by_head, scores.detach(), "amax", include_self=False)
        weights = (scores - highest.index_select(0, node)).exp()
        messages = weights[..., None] * value.index_select(0, neighbour)
        totals = torch.zeros_like(value).index_add(0, node, messages)
        return (totals / zeros.index_add(0, node, weights)[..., None]).flatten(1)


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
            self.attention = DotProductAttention(channels, heads)
        elif settings.aggregator == "gat":
            from ..core import GATConv

            self.attention = GATConv(channels, channels // heads, heads, add_self_loops=False)
        self.norm = nn.LayerNorm(channels, elementwise_affine=False)
        self.mlp = Mlp(channels, channels, channels)
        self.dropout = Dropout(settings.dropout)

    def forward(self, h: Tensor, graph: Graph) -> Tensor:
        """Map embeddings [N, C] to [N, C]."""
        if self.attention is not None:
            h = h + self.dropout(graph.attend(self.attention, self.norm(h)))
        return h + self.dropout(self.mlp(self.norm(h)))
