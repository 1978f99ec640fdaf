"""Torch's parameters as the arrays that kernels take, and the feature scaler as a kernel."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...core import LIMIT, SOFT, Scaler, kernel
from .simd import Matrix, absolute, asinh, copysign, load, log1p, minimum, store, zero_if_nan


def empty(*shape: int) -> Matrix:
    """An uninitialised array. Torch aligns it to a cache line, which NumPy does not."""
    return torch.empty(shape, dtype=torch.float32).numpy()


def array(values: Tensor) -> Matrix:
    """An aligned float32 copy of a tensor."""
    copy = empty(*values.shape)
    copy[...] = values.detach().numpy()
    return copy


def dense(weight: Tensor, bias: Tensor | None = None) -> Matrix:
    """A layer's `weight` [outputs, inputs] and `bias`, as `simd.linear` takes them."""
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    return array(torch.cat([weight.T, bias[None]]))


_LANES = 32
_SATURATED = math.sinh(LIMIT)


class Moments(NamedTuple):
    """A scaler's mean and gain, repeated for `_LANES` rows, so that they fill whole vectors."""

    mean: Matrix
    gain: Matrix

    @classmethod
    def of(cls, scaler: Scaler, unscaled: int = 0) -> "Moments":
        """The moments of a scaler, and of further columns that are bounded but not standardised."""
        both = pad(scaler.mean, (0, unscaled)), pad(scaler.gain, (0, unscaled), value=1) / SOFT
        return cls(*(array(each.repeat(_LANES).view(-1, _LANES)) for each in both))


class KernelScaler(Scaler):
    """A `Scaler` with the same buffers that runs `scale`. No gradient reaches its input."""

    def __init__(self, scaler: Scaler) -> None:
        super().__init__(len(scaler.mean))
        self.load_state_dict(scaler.state_dict())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(scale(np.require(x, np.float32, ["C", "W"]), Moments.of(self)))


@kernel
def scale(x: Matrix, moments: Moments) -> Matrix:
    """The kernels' counterpart of `Scaler.forward`, for `x` [rows, F]."""
    rows, features = x.shape
    scaled = np.empty((-(-x.size // _LANES), _LANES), np.float32)
    flat, source = scaled.reshape(-1), x.reshape(-1)
    for n in range(x.size):
        flat[n] = source[n]
    flat[x.size :] = 0
    for first in range(0, len(scaled), max(features, 1)):
        for k in range(min(features, len(scaled) - first)):
            raw = load(scaled, first + k, _LANES)
            z = copysign(log1p(absolute(raw)), raw) - load(moments.mean, k, _LANES)
            z *= load(moments.gain, k, _LANES)
            bounded = copysign(SOFT * asinh(minimum(absolute(z), _SATURATED)), z)
            store(scaled, first + k, zero_if_nan(bounded, raw))
    return flat[: x.size].reshape(rows, features)
