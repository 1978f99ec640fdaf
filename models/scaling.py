"""Brings raw counts, amounts and gaps to the range in which a network learns."""

import torch
from torch import Tensor, nn

_LIMIT = 6.0  # standard deviations


class Scaler(nn.Module):
    """`(sign(x)·log(1 + |x|) − mean) / std`, clipped. A missing value becomes the mean.

    The moments are those of the training windows, never those of the window at hand.
    """

    count: Tensor
    mean: Tensor
    squares: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        for name in ("count", "mean", "squares"):
            self.register_buffer(name, torch.zeros(features, dtype=torch.float64))

    def observe(self, x: Tensor) -> None:
        """Add rows to the moments, by Welford's update."""
        x = _squash(x).double()
        self.count += x.isfinite().sum(0)
        before = x - self.mean
        self.mean += before.nansum(0) / self.count.clamp(min=1)
        self.squares += (before * (x - self.mean)).nansum(0)

    def forward(self, x: Tensor) -> Tensor:
        std = (self.squares / self.count.clamp(min=1)).sqrt()
        # A feature that never varied in training has untrained weights, so it is silenced.
        gain = torch.where(std > 1e-6, 1 / std, 0).to(x.dtype)
        scaled = (_squash(x) - self.mean.to(x.dtype)) * gain
        return scaled.nan_to_num(0).clamp(-_LIMIT, _LIMIT)


def _squash(x: Tensor) -> Tensor:
    return x.abs().log1p().copysign(x)
