"""Chooses the fastest way to score with a network or to train one, and falls back to torch.

It also holds the `Uploader`, which copies windows to a GPU in the background.
"""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core import GraphSnapshot, Scaler, State
from ..deft import Classifier

log = logging.getLogger(__name__)

# `Uploader` copies a window to a GPU while the GPU works on the arrays that it has already. The
# copy takes longer than all the arithmetic: a million edges bring 750 MB.

# In the order in which a `Classifier` reads them.
_ARRAYS = ("edge_index", "x", "context_slot", "context_attr", "edge_attr", "walks")
_CHUNK = 1 << 23  # values. One chunk crosses the bus while the next is put in pinned memory.


class Uploader:
    """A thread and a CUDA stream, which copy snapshots to one device."""

    def __init__(self, device: torch.device) -> None:
        self._stream, self._thread = torch.cuda.Stream(device), ThreadPoolExecutor(1, "upload")

    def start(self, snapshot: GraphSnapshot) -> Any:
        """Return a stand-in for the snapshot at once. Its arrays are tensors on the device."""
        copies = {
            name: self._thread.submit(self._copy, getattr(snapshot, name)) for name in _ARRAYS
        }
        return _ArrivingSnapshot(snapshot.gap, copies)

    def _copy(self, array: NDArray[Any]) -> tuple[Tensor, Any]:
        """Queue the copy, and return its target and the CUDA event of its end."""
        values = torch.as_tensor(array).reshape(-1)
        with torch.cuda.stream(self._stream):
            target = torch.empty_like(values, device=self._stream.device)
            for source, chunk in zip(values.split(_CHUNK), target.split(_CHUNK), strict=True):
                chunk.copy_(source.pin_memory(), non_blocking=True)
        return target.view(array.shape), self._stream.record_event()


class _ArrivingSnapshot:
    """A snapshot on its way. Reading an array makes the reader's stream wait for that one alone."""

    def __init__(self, gap: int, copies: dict[str, Any]) -> None:
        self.gap, self._copies = gap, copies

    def __getattr__(self, name: str) -> Tensor:
        tensor, arrived = self._copies[name].result()
        stream = torch.cuda.current_stream(tensor.device)
        stream.wait_event(arrived)
        tensor.record_stream(stream)  # or the next upload could reuse its memory too soon
        return tensor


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


@contextmanager
def kernel_scalers(network: Classifier) -> Iterator[None]:
    """Give the network's scalers the CPU kernel for a while. What they observe stays with them."""
    swapped = []
    # Where the kernel cannot be had, `fastest_predictor` says why.
    with suppress(ImportError):
        from .cpu.weights import KernelScaler

        for parent in list(network.modules()) if network.device.type == "cpu" else ():
            for name, scaler in list(parent.named_children()):
                if isinstance(scaler, Scaler):
                    parent.register_module(name, KernelScaler(scaler))
                    swapped.append((parent, name, scaler))
    try:
        yield
    finally:
        for parent, name, scaler in swapped:
            scaler.load_state_dict(parent.get_submodule(name).state_dict())
            parent.register_module(name, scaler)
