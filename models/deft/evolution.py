"""Dynamic parameter learning (the paper's equation 4): weights that evolve between windows."""

import torch
from torch import Tensor, nn


class Evolution(nn.Module):
    """A GRU whose hidden state is a layer's weight matrix `W` [C, C].

        W_t = GRU(anchor + Linear(mean(H_t)), W_{t−1})

    Each row of `W` is one hidden state of a shared GRU, so its entries always stay in [−1, 1].
    `anchor` [C, C] gives each row a learned input of its own. Without it the rows would converge,
    and a long stream would leave `W` with rank one.

    Args:
        channels: C.
        reads_input: False drops the term in `H_t`.
    """

    def __init__(self, channels: int, *, reads_input: bool) -> None:
        super().__init__()
        self.initial = nn.Parameter(torch.empty(channels, channels).uniform_(-1, 1))
        self.anchor = nn.Parameter(torch.randn(channels, channels))
        self.summary = nn.Linear(channels, channels) if reads_input else None
        self.gru = nn.GRUCell(channels, channels)

    def forward(self, h: Tensor, weight: Tensor | None) -> Tensor:
        """Return `W_t`, from `h` [N, C] and `W_{t−1}`, which is None before the first window."""
        drive = self.anchor if self.summary is None else self.anchor + self.summary(h.mean(0))
        return self.gru(drive, self.initial.tanh() if weight is None else weight)
