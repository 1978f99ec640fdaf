"""Evaluates a network of three dense layers a row at a time, so that no batch changes a result."""

import numpy as np
from numpy.typing import NDArray

from ...core import inline, kernel
from .simd import Matrix


@kernel
def perceptron_logits(
    inputs: Matrix, first: Matrix, middle: Matrix, last: Matrix
) -> NDArray[np.float32]:
    """The one output of each row, with ReLUs between. Each layer is as `weights.dense` gives it."""
    logits = np.empty(len(inputs), np.float32)
    hidden, inner = np.empty(first.shape[1], np.float32), np.empty(middle.shape[1], np.float32)
    for n in range(len(inputs)):
        _layer(inputs[n], first, hidden, -np.inf)
        _layer(hidden, middle, inner, 0.0)
        _layer(inner, last, logits[n : n + 1], 0.0)
    return logits


@inline
def _layer(
    inputs: NDArray[np.float32], weights: Matrix, out: NDArray[np.float32], least: float
) -> None:
    for k in range(len(out)):
        out[k] = weights[-1, k]
    for n in range(len(inputs)):
        value, row = max(inputs[n], np.float32(least)), weights[n]
        if value:
            for k in range(len(out)):
                out[k] += value * row[k]
