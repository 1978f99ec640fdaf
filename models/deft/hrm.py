"""The homogeneous representation module (HRM), which merges a layer's views of each node."""

import torch
from torch import Tensor, nn

from .mlp import Mlp


def fourier_features(v: Tensor) -> Tensor:
    """`sin v ‖ cos v`. The inner product of two of these depends only on `v_i − v_j`."""
    return torch.cat([v.sin(), v.cos()], dim=-1)


class Hrm(nn.Module):
    """Merges the spectral view `v_g`, the spatial view `v_l` and the time `t` by Fourier features.

        v = MLP(v_g ‖ v_l ‖ t)
        out = MLP(sin v ‖ cos v)

    Args:
        inputs: The width of the concatenated views.
        channels: C, the width of `v` and of the output.
    """

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.phases = Mlp(inputs, channels, channels)
        self.out = Mlp(2 * channels, channels, channels)

    def forward(self, joined: Tensor) -> Tensor:
        """Map the concatenated views [N, inputs] to [N, C]."""
        return self.out(fourier_features(self.phases(joined)))
