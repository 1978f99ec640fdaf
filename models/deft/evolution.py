"""Dynamic parameter learning: equation 4."""

import torch
from torch import Tensor, nn


class Evolution(nn.Module):
    """`W_t = GRU(summary(H_t), W_{t−1})`, or `GRU(W_{t−1})` when it does not read its input.

    Each row of `W` [C, C] is one hidden state of a shared GRU, so its entries stay in [−1, 1]
    for ever. Each row also gets a learned constant input. Without it, rows that are driven by
    one summary would converge, and a long stream would leave `W` with rank one.
    """

    def __init__(self, channels: int, *, reads_input: bool) -> None:
        super().__init__()
        self.initial = nn.Parameter(torch.empty(channels, channels).uniform_(-1, 1))
        self.anchor = nn.Parameter(torch.randn(channels, channels))
        self.summary = nn.Linear(channels, channels) if reads_input else None
        self.gru = nn.GRUCell(channels, channels)

    def forward(self, h: Tensor, weight: Tensor | None) -> Tensor:
        """`h` [N, C] and `W_{t−1}`, or None before the first window, give `W_t`."""
        drive = self.anchor if self.summary is None else self.anchor + self.summary(h.mean(0))
        return self.gru(drive, self.initial.tanh() if weight is None else weight)
