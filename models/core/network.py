"""The base classes of networks: what the training loop needs, and what all tasks share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, Generic, Protocol, TypeVar

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from .dropout import dropout
from .scaling import Scaler
from .settings import DeftSettings
from .snapshot import GraphSnapshot
from .state import ShardStates, State


class Encoder(nn.Module, ABC):
    """A graph network that embeds one window's nodes, with weights that evolve between windows."""

    reads_memory: ClassVar[bool] = False

    @property
    @abstractmethod
    def input_layer(self) -> nn.Linear:
        """The layer that reads the node features."""

    @abstractmethod
    def forward(
        self, x: Tensor, edge_index: Tensor, state: State, gap: int
    ) -> tuple[Tensor, State]:
        """Return the embeddings [N, hidden] of `x` [N, F], and the next state."""

    @abstractmethod
    def evolve(self, x: Tensor, edge_index: Tensor, state: State, gap: int) -> State:
        """Return the weights that `forward` would evolve, without the cost of the embeddings."""


# Builds an encoder for a number of node features.
EncoderFactory = Callable[[int, DeftSettings], Encoder]


class WindowExample(Protocol):
    """Any example that holds one window of one shard."""

    @property
    def snapshot(self) -> GraphSnapshot: ...

    @property
    def shard(self) -> int: ...

    @property
    def ends_window(self) -> bool: ...


E = TypeVar("E", bound=WindowExample)


class Network(nn.Module, ABC, Generic[E]):
    """A node scaler and an evolving encoder, to which a subclass adds the head for its task.

    Args:
        features: The number of node features.
        settings: The network's sizes and variant.
        encoder: Builds DEFT's encoder, or a baseline's.
    """

    def __init__(self, features: int, settings: DeftSettings, encoder: EncoderFactory) -> None:
        super().__init__()
        self.settings = settings
        self.node_scaler = Scaler(features)
        self.encoder = encoder(features, settings)

    @abstractmethod
    def observe(self, example: E) -> int:
        """Fit the scalers to one more training window, and return how many labels it has."""

    @abstractmethod
    def loss(self, example: E, state: State) -> tuple[Tensor, State]:
        """The loss, summed over the window's labels, and the next state."""

    @abstractmethod
    def validation_score(self, examples: Iterable[E], states: ShardStates) -> float:
        """How well the windows that follow `states` are predicted. Higher is better."""

    @property
    def rare_labels(self) -> float:
        """How many labels of the rarest class `observe` has seen, if the task has classes."""
        return 0.0

    def penalty(self, rare_labels: float) -> Tensor | float:
        """What regularisation adds to the loss of all the training windows together."""
        return 0.0

    def embed(self, snapshot: GraphSnapshot, state: State) -> tuple[Tensor, State]:
        """The window's node embeddings [N, hidden], and the next state."""
        return self.encoder(*self._inputs(snapshot), state, snapshot.gap)

    def evolve(self, snapshot: GraphSnapshot, state: State) -> State:
        """The state after a window, for a fraction of the cost of scoring the window."""
        return self.encoder.evolve(*self._inputs(snapshot), state, snapshot.gap)

    def final_states(self, examples: Iterable[E]) -> ShardStates:
        """Each shard's state after all of its examples."""
        states: ShardStates = {}
        for example in (each for each in examples if each.ends_window):
            states[example.shard] = self.evolve(example.snapshot, states.get(example.shard, {}))
        return states

    @property
    def device(self) -> torch.device:
        return self.node_scaler.mean.device

    def tensor(self, array: ArrayLike) -> Tensor:
        """Move an array to the network's device. A GPU gets it pinned, without blocking."""
        values, device = torch.as_tensor(array), self.device
        if values.is_cpu and device.type == "cuda":
            return values.pin_memory().to(device, non_blocking=True)
        return values.to(device)

    def _inputs(self, snapshot: GraphSnapshot) -> tuple[Tensor, Tensor]:
        edge_index = self.tensor(snapshot.edge_index)
        x = self.node_scaler(self.tensor(snapshot.x))
        x = dropout(x, self.settings.feature_dropout, self.training)
        return x, edge_index
