"""Feature scaling, which brings raw counts, amounts and gaps to a range that suits a network."""

import torch
from torch import Tensor, nn

# Far-out values are drawn in, not cut off: a rare signal lies tens of deviations from its mean.
SOFT, LIMIT = 3.0, 4.0


class Scaler(nn.Module):
    """Standardises features [rows, F] on a log scale, and bounds them softly.

        z = (sign(x)·log(1 + |x|) − mean) / std
        y = SOFT · clamp(asinh(z / SOFT), −LIMIT, LIMIT)

    A missing value gives 0. The mean and std are those of the training windows, never those of
    the window being scored.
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
        x = signed_log1p(x).double()
        self.count += x.isfinite().sum(0)
        before = x - self.mean
        self.mean += before.nansum(0) / self.count.clamp(min=1)
        self.squares += (before * (x - self.mean)).nansum(0)

    @property
    def gain(self) -> Tensor:
        """[F]. `1 / std`."""
        std = (self.squares / self.count.clamp(min=1)).sqrt()
        # A feature that never varied in training has untrained weights, so it is silenced.
        return torch.where(std > 1e-6, 1 / std, 0)

    def forward(self, x: Tensor) -> Tensor:
        scaled = (signed_log1p(x) - self.mean.to(x.dtype)) * self.gain.to(x.dtype)
        return bound(scaled.nan_to_num(0))


def bound(z: Tensor) -> Tensor:
    """Draw far-out values in: the second line of `Scaler`'s equation."""
    return SOFT * (z / SOFT).asinh().clamp(max=LIMIT, min=-LIMIT)


def signed_log1p(x: Tensor) -> Tensor:
    """`sign(x)·log(1 + |x|)`."""
    return x.abs().log1p().copysign(x)
