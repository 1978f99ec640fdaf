"""The sparse operators of one window's graph: its Laplacian and its GCN propagation."""

import warnings
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn


class Graph:
    """A window's edges as a simple undirected graph, with adjacency `A` and degrees `D`.

    The Laplacian must be symmetric, so direction and repeated edges reach the network only as
    features. Each operator is built on first use.

    Args:
        edge_index: [2, E]. It may hold repeats and self-loops.
        nodes: N.
        dtype: The type of the signals [N, C] to which the operators are applied.
    """

    def __init__(self, edge_index: Tensor, nodes: int, dtype: torch.dtype = torch.float32) -> None:
        self.nodes = nodes
        self._edges, self._dtype = edge_index, dtype

    @cached_property
    def edge_index(self) -> Tensor:
        """The edges of `A`, sorted."""
        return self.edge_index_with_loops[
            :, self.edge_index_with_loops[0] != self.edge_index_with_loops[1]
        ]

    @cached_property
    def edge_index_with_loops(self) -> Tensor:
        """The edges of `A + I`, sorted."""
        (src, dst), nodes = self._edges, self.nodes
        loops = torch.arange(nodes, device=src.device) * (nodes + 1)
        cells = torch.cat([src * nodes + dst, dst * nodes + src, loops]).unique()
        return torch.stack([cells // nodes, cells % nodes])

    def apply_shifted_laplacian(self, x: Tensor) -> Tensor:
        """`(L − I) x`, for `L = I − D^-½ A D^-½`. The operator's spectrum lies in [−1, 1]."""
        return _product(self._shifted_laplacian, x)

    def propagate(self, x: Tensor) -> Tensor:
        """`(D + I)^-½ (A + I) (D + I)^-½ x`: a GCN's propagation."""
        return _product(self._gcn_adjacency, x)

    def attend(self, attention: nn.Module, x: Tensor) -> Tensor:
        """Apply a layer of attention over `A + I`."""
        return attention(x, self.edge_index_with_loops)

    @cached_property
    def _shifted_laplacian(self) -> Tensor:
        return self._normalised(self.edge_index, sign=-1)

    @cached_property
    def _gcn_adjacency(self) -> Tensor:
        return self._normalised(self.edge_index_with_loops, sign=1)

    def _normalised(self, edge_index: Tensor, sign: int) -> Tensor:
        row, column = edge_index
        degree = row.bincount(minlength=self.nodes)
        scale = degree.to(self._dtype).rsqrt()
        starts = torch.cat([degree.new_zeros(1), degree.cumsum(0)])
        values, size = sign * scale[row] * scale[column], (self.nodes, self.nodes)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
            return torch.sparse_csr_tensor(
                starts, column.contiguous(), values, size, check_invariants=False
            )


class _SymmetricProduct(torch.autograd.Function):
    """The product `S x` for a constant symmetric `S`. Its gradient needs no sparse transpose."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, x: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix @ x

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, _product(ctx.matrix, gradients[0].contiguous())


def _product(matrix: Tensor, x: Tensor) -> Any:
    return _SymmetricProduct.apply(matrix, x)
