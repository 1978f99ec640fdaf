"""Message passing over the edges that the stream remembers from earlier windows."""

import torch
from torch import Tensor, nn

from ..core.scaling import Scaler

MESSAGE_CHANNELS = 32


class ContextAggregation(nn.Module):
    """What a node's remembered edges add to its embedding, with their direction and features.

        m_d(i) = log(1 + Σ_{e ∈ context(i, d)} relu(Linear(e)))     for d = paid, was paid
        h_i   += Linear(m_paid(i) ‖ m_was paid(i))

    A remembered edge stands for all the payments of one pair, so parallel edges are aggregated
    before neighbours are. The sum can count neighbours of a kind, which a mean cannot, and the
    logarithm keeps a busy account in range. A node with no context gets zeros.

    Args:
        features: The number of a remembered edge's features.
        channels: The width C of the embeddings.
    """

    def __init__(self, features: int, channels: int) -> None:
        super().__init__()
        self.scaler = Scaler(features)
        self.message = nn.Linear(features, MESSAGE_CHANNELS)
        self.out = nn.Linear(2 * MESSAGE_CHANNELS, channels, bias=False)

    def forward(self, nodes: int, slot: Tensor, attr: Tensor) -> Tensor:
        """Return [nodes, C], from `GraphSnapshot`'s `context_slot` and `context_attr`."""
        sums = _sum_by_slot(self.message(self.scaler(attr)).relu(), slot, 2 * nodes)
        return self.out(sums.log1p().view(nodes, 2 * MESSAGE_CHANNELS))


def _sum_by_slot(messages: Tensor, slot: Tensor, slots: int) -> Tensor:
    if messages.is_cpu:
        return messages.new_zeros(slots, MESSAGE_CHANNELS).index_add(0, slot, messages)
    # On a GPU, index_add's threads add in whatever order they come, so its rounding would vary.
    starts = torch.searchsorted(slot, torch.arange(slots + 1, device=slot.device))
    return torch.segment_reduce(messages, "sum", offsets=starts, unsafe=True)
