"""Chooses the fastest way to score with a trained network, and falls back to torch by itself."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from ..core.snapshot import GraphSnapshot
from ..core.state import State
from ..deft.classifier import Classifier
from .uploads import Uploader

log = logging.getLogger(__name__)

# Takes a window and the state before it. Returns the logits and the state after it.
Predictor = Callable[[GraphSnapshot, State], tuple[NDArray[np.float32], State]]


def fastest_predictor(network: Classifier) -> Predictor:
    """The kernels for the network's device or, where those do not apply or fail, its own modules.

    The kernels copy the weights, so they do not see later changes to them. States stay on the
    network's device.
    """
    try:
        if predictor := _kernel_predictor(network):
            predictor(_smallest_window(network), {})  # kernels compile on their first call
            return predictor
    except Exception as error:  # a missing package, or any of a compiler's many errors
        log.warning(
            "The scoring kernels do not run on %s (%s: %s), so torch scores instead, more slowly. "
            "Check that numba is installed or, for a GPU, triton and a C compiler.",
            network.device,
            type(error).__name__,
            str(error).partition("\n")[0],
        )
    return torch_predictor(network)


def torch_predictor(network: Classifier) -> Predictor:
    """The reference, against which every kernel is tested: the modules of `deft/` as they are."""
    return partial(_forward, network)


def triton_predictor(network: Classifier) -> Predictor:
    """The torch modules, with Triton's kernels in place of those that have one."""
    from .triton.modules import with_kernels

    return torch_predictor(with_kernels(network))


def _kernel_predictor(network: Classifier) -> Predictor | None:
    if network.device.type == "cuda":
        predictor, uploader = triton_predictor(network), Uploader(network.device)
        return lambda snapshot, state: predictor(uploader.start(snapshot), state)
    from .cpu.classifier import KernelClassifier, has_kernels

    return KernelClassifier(network) if has_kernels(network) else None


def _smallest_window(network: Classifier) -> GraphSnapshot:
    return GraphSnapshot(
        x=np.zeros((2, network.spec.node_features), np.float32),
        edge_index=np.array([[0], [1]]),
        edge_attr=np.zeros((1, network.spec.edge_features), np.float32),
        context_slot=np.zeros(1, np.int64),
        context_attr=np.zeros((1, network.spec.context_features), np.float32),
    )


@torch.no_grad()
def _forward(
    network: Classifier, snapshot: GraphSnapshot, state: State
) -> tuple[NDArray[np.float32], State]:
    logits, state = network(snapshot, {k: each.to(network.device) for k, each in state.items()})
    return logits.cpu().numpy(), state
