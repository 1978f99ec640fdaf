"""Trains a network the way it is served: each window meets the state that its past has evolved."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from .errors import ModelError
from .network import E, Network
from .settings import FitSettings
from .state import State

_MOST_SHUFFLED = 512  # windows, which bounds the memory that their states take


@dataclass(frozen=True, slots=True)
class Epoch:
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
    fresh: bool = True,
) -> None:
    """Leave `network` with the weights of its best epoch on the validation windows.

    What is validated and kept is a running average of the weights, over about two epochs,
    which is steadier than the last step's. A network that is not `fresh` keeps its scalers.
    """
    labelled = sum(map((network if fresh else copy.deepcopy(network)).observe, train))
    steps = len(train)
    average = copy.deepcopy(network).eval()
    update_average = get_ema_multi_avg_fn(1 - 1 / (2 * steps))
    weights: list[Tensor] = list(network.parameters())
    averaged: list[Tensor] = list(average.parameters())
    # A step on many labels is less noisy, and there are few such steps to be had.
    rate = settings.learning_rate * float(np.clip(np.sqrt(labelled / steps / 400), 1, 2))
    optimiser = torch.optim.AdamW(weights, rate, weight_decay=settings.weight_decay, fused=True)

    best, best_weights = Epoch(0, np.inf, -np.inf), {}
    for number in range(1, settings.epochs + 1):
        losses = []
        for loss in _losses(network, train, settings.unroll):
            optimiser.zero_grad()
            # One divisor for all steps, or a label in a quiet window would weigh more.
            (loss * steps / labelled).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
            optimiser.step()
            update_average(averaged, weights, None)
            losses.append(loss.detach())  # reading it now would stall a GPU
        if not np.isfinite(total := sum(torch.stack(losses).tolist())):
            raise ModelError(f"Training diverged in epoch {number}. Lower train.learning_rate.")

        with torch.no_grad():
            epoch = Epoch(
                number, total / labelled, average.quality(validation, average.evolve(train, {}))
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
    cheap pass first finds the states. A step takes the one from `unroll` windows back and evolves
    it again, this time with gradients.
    """
    states: dict[int, State] = {0: {}}
    for first in range(0, len(train), _MOST_SHUFFLED):
        block = range(first, min(first + _MOST_SHUFFLED, len(train)))
        states = {n: state for n, state in states.items() if n > first - unroll}
        network.eval()
        with torch.no_grad():
            for n in block:
                states[n + 1] = network.evolve([train[n]], states[n])
        network.train()
        for n in (block[place] for place in torch.randperm(len(block)).tolist()):
            start = max(n + 1 - unroll, 0)
            yield network.loss(train[n], network.evolve(train[start:n], states[start]))[0]
