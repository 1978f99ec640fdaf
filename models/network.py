"""A whole network: scalers, an evolving encoder, and the task's head."""

from dataclasses import dataclass

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from .deft.encoder import DeftEncoder
from .deft.layer import State
from .heads import EdgeHead, NodeHead
from .scaling import Scaler
from .settings import DeftSettings, Task
from .snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Shape:
    """What a network takes in, and what it scores."""

    task: Task
    node_features: int
    edge_features: int


class Network(nn.Module):
    def __init__(self, shape: Shape, settings: DeftSettings) -> None:
        super().__init__()
        self.shape, self.settings = shape, settings
        self.node_scaler = Scaler(shape.node_features)
        self.edge_scaler = Scaler(shape.edge_features)
        self.encoder = DeftEncoder(shape.node_features, settings)
        self.head = (
            EdgeHead(settings.hidden, shape.edge_features, 1, settings.dropout)
            if shape.task == "edge"
            else NodeHead(settings.hidden, 1, settings.dropout)
        )

    def observe(self, snapshot: Snapshot) -> None:
        """Fit the scalers to one more training window."""
        self.node_scaler.observe(self.tensor(snapshot.x))
        self.edge_scaler.observe(self.tensor(snapshot.edge_attr))

    def forward(self, snapshot: Snapshot, state: State) -> tuple[Tensor, State]:
        """Return a logit for each edge or node, and the next state. The first state is empty."""
        x, edge_index = self.node_scaler(self.tensor(snapshot.x)), self.tensor(snapshot.edge_index)
        h, state = self.encoder(x, edge_index, state, snapshot.gap)
        if self.shape.task == "node":
            return self.head(h).squeeze(1), state
        edge_attr = self.edge_scaler(self.tensor(snapshot.edge_attr))
        return self.head(h, edge_index, edge_attr).squeeze(1), state

    def tensor(self, array: ArrayLike) -> Tensor:
        """An array on this network's device."""
        return torch.as_tensor(array, device=self.node_scaler.mean.device)
