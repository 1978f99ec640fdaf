"""Replacements for a trained network's modules that launch the kernels, with no gradients."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm
from triton import cdiv, next_power_of_2  # pyright: ignore[reportMissingImports]

from ...core.scaling import LIMIT, SOFT, Scaler
from ...deft.aggregation import Aggregation
from ...deft.classifier import Classifier
from ...deft.heads import KNOTS, EdgeHead
from . import kernels

_WIDEST_HEAD = 128  # whose weights fit a block's shared memory


def with_kernels(network: Classifier) -> Classifier:
    """A copy of the network, in which each module that has a kernel uses it."""
    replaced: Any = deepcopy(network)
    replaced.node_scaler = _Scaler(replaced.node_scaler)
    replaced.edge_scaler = _Scaler(replaced.edge_scaler)
    if replaced.context:
        replaced.context.scaler = _Scaler(replaced.context.scaler)
    if network.settings.aggregator == "transformer":
        for module in [each for each in replaced.modules() if isinstance(each, Aggregation)]:
            module.attention = _Attention(module.attention)
    spec, narrow = network.spec, network.settings.hidden <= _WIDEST_HEAD
    if spec.task == "edge" and spec.classes == 2 and narrow:
        replaced.head = _EdgeHead(replaced.head)
    return replaced


def _launch(kernel: Any, programs: int, *arguments: Any) -> None:
    if programs:
        with torch.cuda.device_of(arguments[0]):
            kernel[(programs,)](*arguments)


class _Scaler(nn.Module):
    """Replaces `Scaler`."""

    def __init__(self, scaler: Scaler) -> None:
        super().__init__()
        self.mean, self.gain = scaler.mean.float(), scaler.gain.float()

    def forward(self, x: Tensor) -> Tensor:
        x, size = x.contiguous(), x.numel()
        out, limits = torch.empty_like(x), (size, x.shape[1], SOFT, LIMIT)
        _launch(kernels.scale, cdiv(size, 1_024), x, self.mean, self.gain, out, *limits, 1_024)
        return out


class _Attention(nn.Module):
    """Replaces PyG's `TransformerConv`."""

    def __init__(self, conv: Any) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, h: Tensor, edge_index: Tensor) -> Tensor:
        """Attend over `edge_index` [2, E], which is sorted, symmetric and has self-loops."""
        conv, (node, neighbour), out = self.conv, edge_index.contiguous(), torch.empty_like(h)
        sizes = conv.heads, conv.out_channels
        starts = torch.searchsorted(node, torch.arange(len(h) + 1, device=h.device))
        products = conv.lin_query(h) / sizes[1] ** 0.5, conv.lin_key(h), conv.lin_value(h)
        blocks = *map(next_power_of_2, sizes), 16
        _launch(kernels.attend, len(h), *products, starts, neighbour, out, *sizes, *blocks)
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
        sizes = *edge_attr.shape, h.shape[1], len(KNOTS), max(next_power_of_2(h.shape[1]), 16), 64
        _launch(kernels.score_edges, cdiv(len(out), 64), *edges, *self.weights, out, *sizes)
        return out + self.bias
