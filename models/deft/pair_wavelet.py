"""The wavelet that is centred on an edge's source, read at its target."""

from functools import cache

import numpy as np
import torch
from numpy.polynomial.chebyshev import cheb2poly
from torch import Tensor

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
