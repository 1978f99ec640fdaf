"""Checks that a device scores and trains as the CPU does, repeats itself, and may fail safely."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector

from ..core import CPU, Example, FitSettings, choose_device, fit
from ..deft import Classifier
from ..kernels import fastest_predictor, torch_predictor
from ..scorers import DeftScorer


@dataclass(frozen=True, slots=True)
class Check:
    """The largest difference that was found, as a share of the largest value, and its limit."""

    difference: float
    limit: float
    passed: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "passed", self.difference <= self.limit)

    @classmethod
    def of(cls, found: Any, expected: Any, limit: float) -> "Check":
        return cls(float(np.abs(found - expected).max() / np.abs(expected).max()), limit)


def run_checks(network: Classifier, example: Example) -> dict[str, Check]:
    """Check the device that a network is on. Afterwards "auto" may choose the CPU."""
    on_cpu, snapshot = deepcopy(network).cpu(), example.snapshot
    expected, _ = torch_predictor(on_cpu)(snapshot, {})
    first, second = (fastest_predictor(network)(snapshot, {})[0] for _ in range(2))
    gradients = [_gradient(each, example) for each in (network, on_cpu)]
    checks = {
        "scores_as_the_cpu": Check.of(first, expected, 1e-4),
        "scores_repeat": Check.of(second, first, 0),
        "gradient_as_the_cpu": Check.of(gradients[0], gradients[1], 1e-3),
        # A GPU adds gradients in any order, so its weights differ a little from run to run.
        "training_repeats": Check.of(_losses(network, example), _losses(network, example), 1e-2),
    }
    if network.device.type == "cuda":
        checks["falls_back_when_full"] = Check.of(_without_memory(on_cpu, example), expected, 1e-4)
    return checks


def _gradient(network: Classifier, example: Example) -> Any:
    """Without dropout, whose draws depend on the device."""
    network = deepcopy(network).eval()
    network.loss(example, {})[0].backward()
    gradients = (each.grad for each in network.parameters() if each.grad is not None)
    return parameters_to_vector(gradients).cpu().numpy()


def _losses(network: Classifier, example: Example) -> Any:
    """Those of three epochs."""
    torch.manual_seed(0)
    epochs, settings = [], FitSettings(epochs=3)
    fit(deepcopy(network), [example] * 2, [example], settings, epochs.append, fit_scalers=False)
    return np.array([each.loss for each in epochs])


def _without_memory(on_cpu: Classifier, example: Example) -> Any:
    """The logits of a scorer whose GPU has no room, or NaN if it has not gone over to the CPU."""
    choose_device("auto")  # or its trial would be the one to fail
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.0)
    try:
        logits, _ = DeftScorer(on_cpu, "auto").logits(example.snapshot, {})
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    return logits if choose_device("auto") == CPU else np.nan
