"""Torch's parameters as the arrays that kernels take."""

import torch
from torch import Tensor

from .functions import Matrix


def empty(*shape: int) -> Matrix:
    """Unlike NumPy, torch starts an array on a cache line, so that no load straddles two."""
    return torch.empty(shape, dtype=torch.float32).numpy()


def array(values: Tensor) -> Matrix:
    copy = empty(*values.shape)
    copy[...] = values.detach().numpy()
    return copy


def dense(weight: Tensor, bias: Tensor | None = None) -> Matrix:
    """A layer's `weight` [outputs, inputs] and `bias`, as `functions.linear` takes them."""
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    return array(torch.cat([weight.T, bias[None]]))
