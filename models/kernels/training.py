"""Speeds up training on a CPU, of which torch's logarithms for the scalers would take a third."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..core.scaling import Scaler
from ..deft.classifier import Classifier


@contextmanager
def kernel_scalers(network: Classifier) -> Iterator[None]:
    """Give the network's scalers the CPU kernel for a while. What they observe stays with them."""
    swapped = []
    # Where the kernel cannot be had, `fastest_predictor` says why.
    with suppress(ImportError):
        from .cpu.scaling import KernelScaler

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
