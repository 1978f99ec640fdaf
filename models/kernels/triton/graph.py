"""A window's graph whose operators are Triton kernels, with no gradients."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from triton import next_power_of_2  # pyright: ignore[reportMissingImports]

from ...core.pyg import GATConv
from ...deft.graph import Graph
from . import kernels

_HUB_DEGREE = 64
# The floats that a program holds at once, and its warps: for a usual node, and for a hub.
_USUAL, _HUB = (1_024, 2), (32_768, 32)


class KernelGraph(Graph):
    """A `Graph` in which one program sums all of a node's neighbours.

    cuSPARSE and PyG share a node among threads that add atomically, so their rounding varies from
    run to run. Here a hub gets a wider program instead, so that the others do not wait for it.
    """

    def apply_shifted_laplacian(self, x: Tensor) -> Tensor:
        return self._multiply(x, self._scales[0], loops=False).neg_()

    def propagate(self, x: Tensor) -> Tensor:
        return self._multiply(x, self._scales[1], loops=True)

    def attend(self, attention: Any, x: Tensor) -> Tensor:
        sizes, out = (attention.heads, attention.out_channels), torch.empty_like(x)
        is_gat = issubclass(type(attention), GATConv)
        if is_gat:
            value = attention.lin(x)
            query, key = value * attention.att_dst.flatten(), value * attention.att_src.flatten()
        else:
            query = attention.lin_query(x) / sizes[1] ** 0.5
            key, value = attention.lin_key(x), attention.lin_value(x)
        heads, depth = map(next_power_of_2, sizes)
        arguments = query, key, value, out, *sizes, is_gat, heads, depth
        self._for_each_node(kernels.attend, heads * depth, *arguments)
        return out + attention.bias if is_gat else out

    def _multiply(self, x: Tensor, scale: Tensor, *, loops: bool) -> Tensor:
        out, lanes = torch.empty_like(x), next_power_of_2(x.shape[1])
        self._for_each_node(kernels.propagate, lanes, x, scale, out, x.shape[1], loops, lanes)
        return out

    def _for_each_node(self, kernel: Any, lanes: int, *arguments: Any) -> None:
        rows = self._starts, self.edge_index_with_loops[1].contiguous()
        for nodes, (floats, warps) in zip(self._usual_and_hubs, (_USUAL, _HUB), strict=True):
            block = max(floats // lanes, 1)
            kernels.launch(kernel, len(nodes), nodes, *rows, *arguments, block, warps=warps)

    @cached_property
    def _starts(self) -> Tensor:
        """[N + 1]. Where each node's edges begin in `edge_index_with_loops`."""
        node = self.edge_index_with_loops[0].contiguous()
        return torch.searchsorted(node, torch.arange(self.nodes + 1, device=node.device))

    @cached_property
    def _usual_and_hubs(self) -> tuple[Tensor, Tensor]:
        is_hub = self._starts.diff() > _HUB_DEGREE
        return (~is_hub).nonzero().flatten(), is_hub.nonzero().flatten()

    @cached_property
    def _scales(self) -> tuple[Tensor, Tensor]:
        """The diagonals of `D^-½` and of `(D + I)^-½`."""
        with_loop = self._starts.diff().float()
        return (with_loop - 1).clamp_(min=1).rsqrt_(), with_loop.rsqrt()
