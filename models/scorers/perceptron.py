"""A small network over a table's rows, which scores a single row in microseconds.

    logit = MLP(Scaler(x) ‖ whether each feature that is often missing is missing)

It is trained with torch, and evaluated by a kernel that gives a row the same bits in any batch.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ..core import Dropout, Rows, Scaler
from ..kernels import Moments, dense, perceptron_logits, scale

_WIDTHS = (64, 32)
_INPUT_DROPOUT, _DROPOUT = 0.15, 0.1
_LEARNING_RATE, _WEIGHT_DECAY = 0.003, 0.1
_SPARSITY = 0.4  # of a group lasso on the inputs, as in `Classifier.penalty`
_BATCH, _EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 256, 20, 100, 3_000
_OFTEN = 0.01  # the share of rows in which a feature must be missing to get a flag
_SCALER_ROWS = 50_000


class _Layers(nn.Module):
    flagged: Tensor

    def __init__(self, features: int, flagged: Tensor) -> None:
        super().__init__()
        self.scaler = Scaler(features)
        self.register_buffer("flagged", flagged)
        sizes = (features + len(flagged), *_WIDTHS, 1)
        self.first, self.middle, self.last = map(nn.Linear, sizes, sizes[1:])
        self.input_dropout, self.dropout = Dropout(_INPUT_DROPOUT), Dropout(_DROPOUT)

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.dropout(self.first(self.input_dropout(inputs)).relu())
        return self.last(self.middle(hidden).relu()).squeeze(1)


@dataclass(frozen=True)
class Perceptron:
    """A trained network. It runs on the CPU."""

    layers: _Layers

    @classmethod
    def fit(cls, rows: Rows, labels: NDArray[np.int8], seed: int) -> Self:
        """Train for a number of steps that follows from the rows alone."""
        torch.manual_seed(seed)
        sample = torch.as_tensor(rows[:: -(-len(rows) // _SCALER_ROWS)])
        layers = _Layers(rows.shape[1], (sample.isnan().float().mean(0) > _OFTEN).nonzero()[:, 0])
        layers.scaler.observe(sample)
        nn.init.constant_(layers.last.bias, float(np.log(labels.mean())))
        inputs, y = torch.as_tensor(cls(layers)._inputs(rows)), torch.as_tensor(labels).float()
        steps = int(np.clip(_EPOCHS * len(y) / _BATCH, _FEWEST_STEPS, _MOST_STEPS))
        optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, _LEARNING_RATE, total_steps=steps, pct_start=0.1
        )
        sparsity = _SPARSITY * float(y.sum()) ** 0.5 / len(y)
        for batch in torch.randint(len(y), (steps, _BATCH)):
            loss = binary_cross_entropy_with_logits(layers(inputs[batch]), y[batch])
            optimiser.zero_grad()
            (
                loss + sparsity * torch.linalg.vector_norm(layers.first.weight, dim=0).sum()
            ).backward()
            optimiser.step()
            schedule.step()
        return cls(layers.eval())

    @classmethod
    def load(cls, weights: Mapping[str, Tensor]) -> Self:
        """From the `state_dict` of its `layers`."""
        layers = _Layers(len(weights["scaler.mean"]), weights["flagged"])
        layers.load_state_dict(weights)
        return cls(layers.eval())

    def logits(self, rows: Rows) -> NDArray[np.float32]:
        return perceptron_logits(self._inputs(rows), *self._weights)

    def contributions(self, rows: Rows, typical: Rows) -> Rows:
        """Integrated gradients [rows, features] from the typical row, at two points."""
        inputs, (first, middle, last) = self._inputs(np.vstack([typical, rows])), self._weights
        change = inputs[1:] - inputs[0]
        path = inputs[0] + np.array([0.25, 0.75], np.float32)[:, None, None] * change
        hidden = path @ first[:-1] + first[-1]
        inner = np.maximum(hidden, 0) @ middle[:-1] + middle[-1]
        gradient = (((inner > 0) * last[:-1, 0]) @ middle[:-1].T * (hidden > 0)).mean(0)
        of_values, of_flags = np.split(gradient @ first[:-1].T * change, [rows.shape[1]], axis=1)
        of_values[:, self._flagged] += of_flags
        return of_values

    def _inputs(self, rows: Rows) -> Rows:
        if rows.shape[1] != self._width:
            raise ValueError(f"the network takes {self._width} features, not {rows.shape[1]}")
        scaled = scale(np.require(rows, np.float32, ["C", "W"]), self._moments)
        return np.concatenate([scaled, np.isnan(rows[:, self._flagged])], axis=1)

    @cached_property
    def _width(self) -> int:
        return len(self.layers.scaler.mean)

    @cached_property
    def _flagged(self) -> NDArray[np.int64]:
        return self.layers.flagged.numpy()

    @cached_property
    def _moments(self) -> Moments:
        return Moments.of(self.layers.scaler)

    @cached_property
    def _weights(self) -> tuple[Any, ...]:
        layers = self.layers.first, self.layers.middle, self.layers.last
        return tuple(dense(each.weight, each.bias) for each in layers)
