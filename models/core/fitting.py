"""The training loop, and its examples on disk.

Each window is trained on from the state that it would be served with, and only a few are in memory
at a time.
"""

import copy
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self, TypeVar, overload

import numpy as np
import torch
from safetensors.numpy import load_file, save_file
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from .errors import ModelError
from .network import E, Network, ShardStates, State
from .settings import FitSettings
from .snapshot import Arrays


class _Storable(Protocol):
    def arrays(self) -> Arrays: ...

    @classmethod
    def of_arrays(cls, arrays: Arrays) -> Self: ...


_Stored = TypeVar("_Stored", bound=_Storable)


class DiskDataset(Sequence[_Stored]):
    """A list of examples that is kept on disk, in one safetensors file each.

    A slice or a subset is a view of the same files, and must not be appended to.

    Args:
        kind: The examples' class.
        folder: Where the files are. The caller creates and removes it.
        numbers: The files of a view. A new dataset has none.
    """

    def __init__(
        self, kind: type[_Stored], folder: Path, numbers: Sequence[int] = range(0)
    ) -> None:
        self._kind: type[_Stored] = kind
        self._folder, self._numbers = folder, numbers

    def append(self, example: _Stored) -> None:
        self._numbers = range(len(self) + 1)
        self[-1] = example

    def subset(self, places: Sequence[int]) -> "DiskDataset[_Stored]":
        """A view of the examples at these positions."""
        return DiskDataset(self._kind, self._folder, [self._numbers[n] for n in places])

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> _Stored: ...
    @overload
    def __getitem__(self, index: slice) -> "DiskDataset[_Stored]": ...
    def __getitem__(self, index: int | slice) -> "_Stored | DiskDataset[_Stored]":
        if isinstance(index, slice):
            return DiskDataset(self._kind, self._folder, self._numbers[index])
        arrays = load_file(self._file(index))
        return self._kind.of_arrays({k: v if v.ndim else v.item() for k, v in arrays.items()})

    def __setitem__(self, index: int, example: _Stored) -> None:
        given = ((k, v) for k, v in example.arrays().items() if v is not None)
        save_file({k: np.asarray(v, order="C") for k, v in given}, self._file(index))

    def _file(self, index: int) -> Path:
        return self._folder / f"{self._kind.__name__}-{self._numbers[index]}.safetensors"


_SHUFFLE_BLOCK = 512  # windows, which bounds the memory that their states take
_MANY_LABELS = 2_400  # in a window
_WEIGHT_DECAY = 0.01
_UNROLL = 2  # the windows through whose evolving weights gradients flow back


@dataclass(frozen=True, slots=True)
class Epoch:
    """The result of one pass over the training windows.

    Attributes:
        number: Counted from 1.
        loss: The mean training loss for each label.
        validation: The network's `validation_score`.
    """

    number: int
    loss: float
    validation: float


OnEpoch = Callable[[Epoch], None]


def fit(
    network: Network[E],
    train: Sequence[E],
    validation: Sequence[E],
    settings: FitSettings,
    on_epoch: OnEpoch,
    *,
    fit_scalers: bool = True,
) -> None:
    """Train `network` with early stopping, and leave it with the weights of its best epoch.

    The weights that are validated and kept are an exponential moving average over about two
    epochs, which is steadier than the last step's.

    Args:
        train: The windows to learn from. Each shard's must be in the order of time.
        validation: The windows that follow them. With none, it trains for all the epochs.
        on_epoch: Called after each epoch.
        fit_scalers: False keeps the scalers of a network that has been trained before.
    """
    observer = network if fit_scalers else copy.deepcopy(network)
    labelled = sum(map(observer.observe, train))
    steps, rare_labels = len(train), observer.rare_labels
    average = copy.deepcopy(network).eval()
    update_average = get_ema_multi_avg_fn(1 - 1 / (2 * steps))
    weights: list[Tensor] = list(network.parameters())
    averaged: list[Tensor] = list(average.parameters())
    # A step on many labels is less noisy, and there are few such steps to be had.
    boost = float(np.clip(np.sqrt(labelled / steps / _MANY_LABELS), 1, 2))
    rate = settings.learning_rate * boost
    optimiser = torch.optim.AdamW(weights, rate, weight_decay=_WEIGHT_DECAY, fused=True)

    best, best_weights = Epoch(0, np.inf, -np.inf), {}
    for number in range(1, settings.epochs + 1):
        losses = []
        for loss in _losses(network, train, _UNROLL):
            optimiser.zero_grad()
            # One divisor for all steps, or a label in a quiet window would weigh more.
            ((loss * steps + network.penalty(rare_labels)) / labelled).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
            optimiser.step()
            update_average(averaged, weights, None)
            losses.append(loss.detach())  # reading it now would stall a GPU
        if not np.isfinite(total := sum(torch.stack(losses).tolist())):
            raise ModelError(f"Training diverged in epoch {number}. Lower train.learning_rate.")

        if not validation:
            best_weights = average.state_dict()
            continue
        with torch.no_grad():
            epoch = Epoch(
                number,
                total / labelled,
                average.validation_score(validation, average.final_states(train)),
            )
        on_epoch(epoch)
        if epoch.validation > best.validation:
            best, best_weights = epoch, copy.deepcopy(average.state_dict())
        elif number - best.number >= settings.patience:
            break
    network.load_state_dict(best_weights)
    network.eval()


def _losses(network: Network[E], train: Sequence[E], unroll: int) -> Iterator[Tensor]:
    """One epoch: each window's loss, in random order.

    In the order of time, the weights would lean towards whatever the last few windows held. So a
    cheap pass first finds the states. A step takes its shard's state from `unroll` windows back
    and evolves it again, this time with gradients.
    """
    states: ShardStates = {}
    # Each shard's latest windows: their positions in `train`, and the state before each.
    recent: dict[int, deque[tuple[int, State]]] = defaultdict(lambda: deque(maxlen=unroll))
    for first in range(0, len(train), _SHUFFLE_BLOCK):
        steps = []
        network.eval()
        with torch.no_grad():
            for position in range(first, min(first + _SHUFFLE_BLOCK, len(train))):
                example = train[position]
                state = states.get(example.shard, {})
                steps.append([*recent[example.shard], (position, state)][-unroll:])
                if example.ends_window:
                    recent[example.shard].append((position, state))
                    states[example.shard] = network.evolve(example.snapshot, state)
        network.train()
        for step in torch.randperm(len(steps)).tolist():
            *earlier, last = (position for position, _ in steps[step])
            _, state = steps[step][0]
            for position in earlier:
                state = network.evolve(train[position].snapshot, state)
            yield network.loss(train[last], state)[0]
