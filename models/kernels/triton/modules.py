"""A window's graph and a network's modules that launch the kernels, with no gradients."""

from copy import deepcopy
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm
from triton import (
    cdiv,  # pyright: ignore[reportMissingImports]
    next_power_of_2,  # pyright: ignore[reportMissingImports]
)

from ...core import LIMIT, SOFT, Scaler
from ...deft import KNOTS, Classifier, EdgeHead, Graph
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
        is_gat = hasattr(attention, "att_src")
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


_WIDEST_HEAD = 128  # whose weights fit a block's shared memory


def with_kernels(network: Classifier) -> Classifier:
    """A copy of the network, in which each module that has a kernel uses it."""
    replaced: Any = deepcopy(network)
    replaced.node_scaler = _Scaler(replaced.node_scaler)
    replaced.edge_scaler = _Scaler(replaced.edge_scaler)
    if replaced.context:
        replaced.context.scaler = _Scaler(replaced.context.scaler)
    replaced.encoder.graph_type = KernelGraph
    spec, narrow = network.spec, network.settings.hidden <= _WIDEST_HEAD
    if spec.task == "edge" and spec.classes == 2 and narrow:
        replaced.head = _EdgeHead(replaced.head)
    return replaced


class _Scaler(nn.Module):
    """Replaces `Scaler`."""

    def __init__(self, scaler: Scaler) -> None:
        super().__init__()
        self.mean, self.gain = scaler.mean.float(), scaler.gain.float()

    def forward(self, x: Tensor) -> Tensor:
        x, size = x.contiguous(), x.numel()
        out, limits = torch.empty_like(x), (size, x.shape[1], SOFT, LIMIT)
        kernels.launch(
            kernels.scale, cdiv(size, 1_024), x, self.mean, self.gain, out, *limits, 1_024
        )
        return out


class _EdgeHead(nn.Module):
    """Replaces a binary `EdgeHead`."""

    def __init__(self, head: EdgeHead) -> None:
        super().__init__()
        self.head, self.bias = head, head.bias
        edge, middle = (each.weight.detach().T.contiguous() for each in (head.edge, head.middle))
        self.weights = edge, edge.new_tensor(KNOTS), middle, head.middle.bias, head.last.weight

    def forward(self, h: Tensor, edge_index: Tensor, *blocks: Tensor) -> Tensor:
        edge_attr = torch.cat(blocks, dim=1)
        h, out = layer_norm(h, h.shape[1:]), h.new_empty(len(edge_attr), 1)
        edges = self.head.src(h), self.head.dst(h), edge_index.contiguous(), edge_attr
        sizes = *edge_attr.shape, h.shape[1], len(KNOTS), max(next_power_of_2(h.shape[1]), 16), 32
        kernels.launch(
            kernels.score_edges, cdiv(len(out), 32), *edges, *self.weights, out, *sizes, warps=2
        )
        return out + self.bias
