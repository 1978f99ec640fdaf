"""Graph wavelets as Chebyshev series: equation 2, and the rescaling trick.

A filter of order M is `g(λ) = Σ_{k<M} c_k T_k(λ − 1)`, for the Laplacian's λ in [0, 2].
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .graph import Graph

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
