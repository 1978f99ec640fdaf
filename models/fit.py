"""Trains a network the way it is served: through the windows in order, carrying its state."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim.swa_utils import get_ema_multi_avg_fn

from .deft.layer import State
from .errors import ModelError
from .metrics import pr_auc
from .network import Network
from .settings import FitSettings
from .snapshot import UNLABELLED, Example


@dataclass(frozen=True, slots=True)
class Epoch:
    number: int
    loss: float
    validation: float


OnEpoch = Callable[[Epoch], None]


def fit(
    network: Network,
    train: Sequence[Example],
    validation: Sequence[Example],
    settings: FitSettings,
    on_epoch: OnEpoch,
) -> None:
    """Leave `network` with the weights of its best epoch on the validation windows.

    What is validated and kept is a running average of the weights, over about an epoch's steps:
    the last step alone leans towards the last few windows.
    """
    labelled = 0
    for example in train:
        network.observe(example.snapshot)
        labelled += int((example.y != UNLABELLED).sum())
    steps = -(-len(train) // settings.unroll)
    average, update_average = copy.deepcopy(network), get_ema_multi_avg_fn(1 - 1 / steps)
    optimiser = torch.optim.AdamW(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )

    def step(loss: Tensor) -> None:
        optimiser.zero_grad()
        # One divisor for all steps, so that a label in a quiet window weighs no more than others.
        (loss * steps / labelled).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.step()
        update_average(list(average.parameters()), list(network.parameters()), None)

    best, best_weights = Epoch(0, np.inf, -np.inf), {}
    for number in range(1, settings.epochs + 1):
        loss = _train_epoch(network, train, settings.unroll, step) / labelled
        if not np.isfinite(loss):
            raise ModelError(f"Training diverged in epoch {number}. Lower train.learning_rate.")
        epoch = Epoch(number, loss, _validate(average, train, validation))
        on_epoch(epoch)
        if epoch.validation > best.validation:
            best, best_weights = epoch, copy.deepcopy(average.state_dict())
        elif number - best.number >= settings.patience:
            break
    network.load_state_dict(best_weights)
    network.eval()


def _train_epoch(
    network: Network, train: Sequence[Example], unroll: int, step: Callable[[Tensor], None]
) -> float:
    network.train()
    state: State = {}
    total = 0.0
    for start in range(0, len(train), unroll):
        losses = []
        for example in train[start : start + unroll]:
            logits, state = network(example.snapshot, state)
            y = network.tensor(example.y)
            if (known := y != UNLABELLED).any():
                losses.append(
                    binary_cross_entropy_with_logits(
                        logits[known], y[known].float(), reduction="sum"
                    )
                )
        if losses:
            step(loss := torch.stack(losses).sum())
            total += loss.item()
        state = {name: value.detach() for name, value in state.items()}
    return total


@torch.no_grad()
def _validate(network: Network, train: Sequence[Example], validation: Sequence[Example]) -> float:
    network.eval()
    state: State = {}
    for example in train:
        _, state = network(example.snapshot, state)
    labels, scores = [], []
    for example in validation:
        logits, state = network(example.snapshot, state)
        known = example.y != UNLABELLED
        labels.append(example.y[known])
        scores.append(logits.cpu().numpy()[known])
    return pr_auc(np.concatenate(labels), np.concatenate(scores))
