"""What the fit loop needs of a network, and the part that all networks share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Generic, Literal, Protocol, TypeVar

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ..deft.encoder import DeftEncoder
from ..scorers.evolvegcn import EvolveGcn
from .scaling import Scaler
from .settings import DeftSettings
from .snapshot import GraphSnapshot
from .state import State

# "no-graph" is DEFT on the same features, with no edges to pass messages along.
Architecture = Literal["deft", "no-graph", "evolvegcn"]


class HasSnapshot(Protocol):
    @property
    def snapshot(self) -> GraphSnapshot: ...


E = TypeVar("E", bound=HasSnapshot)


class Network(nn.Module, ABC, Generic[E]):
    """A scaler and an evolving encoder, to which a task adds its head. The first state is empty."""

    def __init__(self, features: int, settings: DeftSettings, architecture: Architecture) -> None:
        super().__init__()
        self.settings, self.architecture = settings, architecture
        self.node_scaler = Scaler(features)
        self.encoder = (EvolveGcn if architecture == "evolvegcn" else DeftEncoder)(
            features, settings
        )

    @abstractmethod
    def observe(self, example: E) -> int:
        """Fit the scalers to one more training window, and return how many labels it has."""

    @abstractmethod
    def loss(self, example: E, state: State) -> tuple[Tensor, State]:
        """The loss, summed over the window's labels, and the next state."""

    @abstractmethod
    def quality(self, examples: Iterable[E], state: State) -> float:
        """How well consecutive windows are predicted: the more, the better."""

    def embed(self, snapshot: GraphSnapshot, state: State) -> tuple[Tensor, State]:
        return self.encoder(*self._inputs(snapshot), state, snapshot.gap)

    def evolve(self, examples: Iterable[HasSnapshot], state: State) -> State:
        """The state after some windows, for a fraction of the cost of scoring them."""
        for example in examples:
            state = self.encoder.evolve(
                *self._inputs(example.snapshot), state, example.snapshot.gap
            )
        return state

    @property
    def device(self) -> torch.device:
        return self.node_scaler.mean.device

    def tensor(self, array: ArrayLike) -> Tensor:
        """An array on this network's device. From pinned memory, a GPU takes it as it works."""
        values, device = torch.as_tensor(array), self.device
        if values.is_cpu and device.type == "cuda":
            return values.pin_memory().to(device, non_blocking=True)
        return values.to(device)

    def _inputs(self, snapshot: GraphSnapshot) -> tuple[Tensor, Tensor]:
        edge_index = self.tensor(snapshot.edge_index)
        x = self.node_scaler(self.tensor(snapshot.x))
        x = nn.functional.dropout(x, self.settings.feature_dropout, self.training)
        return x, edge_index[:, :0] if self.architecture == "no-graph" else edge_index
