"""Dropout that draws eight decisions from each random number. On a CPU, drawing costs most."""

import torch
from torch import Tensor, nn

_LEVELS = 256


def dropout(x: Tensor, share: float, training: bool) -> Tensor:
    """In training, zero about `share` of the values, and scale the rest up to keep the mean."""
    dropped = min(round(share * _LEVELS), _LEVELS - 1)
    if not training or not dropped:
        return x
    words = x.new_empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
    levels = words.view(torch.uint8)[: x.numel()].view(x.shape)
    return x * (levels >= dropped).to(x.dtype).mul_(_LEVELS / (_LEVELS - dropped))


class Dropout(nn.Dropout):
    """`dropout` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)
