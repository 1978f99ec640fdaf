"""Converts torch's parameters to the arrays that the kernels take."""

import torch
from torch import Tensor

from .functions import Matrix


def empty(*shape: int) -> Matrix:
    """An uninitialised array. Torch aligns it to a cache line, which NumPy does not."""
    return torch.empty(shape, dtype=torch.float32).numpy()


def array(values: Tensor) -> Matrix:
    """An aligned float32 copy of a tensor."""
    copy = empty(*values.shape)
    copy[...] = values.detach().numpy()
    return copy


def dense(weight: Tensor, bias: Tensor | None = None) -> Matrix:
    """A layer's `weight` [outputs, inputs] and `bias`, as `functions.linear` takes them."""
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    return array(torch.cat([weight.T, bias[None]]))
