"""The base classes of networks, with their evolving state, dropout and feature scaling."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, Generic, Protocol, TypeVar

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from .settings import DeftSettings
from .snapshot import GraphSnapshot

# Tensors by name. It is empty before the first window, and always empty for trees.
State = dict[str, Tensor]

# Each shard is a graph of its own, so each has its own state. A shard not yet met has no entry.
ShardStates = dict[int, State]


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


class GraphEncoder(nn.Module, ABC):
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
EncoderFactory = Callable[[int, DeftSettings], GraphEncoder]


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
