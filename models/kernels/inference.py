"""Chooses the quickest way to score with a trained network."""

import os
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from ..core.snapshot import GraphSnapshot
from ..core.state import State
from ..deft.classifier import Classifier
from .cpu.classifier import FusedClassifier, can_fuse

Infer = Callable[[GraphSnapshot, State], tuple[NDArray[np.float32], State]]


def inference(network: Classifier) -> Infer:
    """The result may not see later changes to the weights. States stay on the network's device."""
    if can_fuse(network):
        return FusedClassifier(network)
    if network.device.type == "cuda" and os.environ.get("DEFTSTREAM_TRITON") == "1":
        return by_triton(network)
    return by_torch(network)


def by_torch(network: Classifier) -> Infer:
    return partial(_forward, network)


def by_triton(network: Classifier) -> Infer:
    from .triton.modules import with_kernels

    return by_torch(with_kernels(network))


@torch.no_grad()
def _forward(
    network: Classifier, snapshot: GraphSnapshot, state: State
) -> tuple[NDArray[np.float32], State]:
    logits, state = network(snapshot, {k: each.to(network.device) for k, each in state.items()})
    return logits.cpu().numpy(), state
