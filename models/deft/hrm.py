"""The homogeneous representation module."""

import torch
from torch import Tensor, nn

from .mlp import Mlp


def fourier_features(v: Tensor) -> Tensor:
    """`sin v ‖ cos v`. The inner product of two of these depends only on `v_i − v_j`."""
    return torch.cat([v.sin(), v.cos()], dim=-1)


class Hrm(nn.Module):
    """`v = MLP(v_g ‖ v_l ‖ t)`, then `W_2 σ(W_1 (sin v ‖ cos v))`."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.phases = Mlp(inputs, channels, channels)
        self.out = Mlp(2 * channels, channels, channels)

    def forward(self, joined: Tensor) -> Tensor:
        """The concatenated views [N, inputs] give [N, C]."""
        return self.out(fourier_features(self.phases(joined)))
