"""Replacements for a trained network's modules that launch the kernels, with no gradients."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm
from triton import cdiv, next_power_of_2  # pyright: ignore[reportMissingImports]

from ...core.scaling import LIMIT, SOFT, Scaler
from ...deft.classifier import Classifier
from ...deft.heads import KNOTS, EdgeHead
from . import kernels
from .graph import KernelGraph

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
