"""Chooses where a network runs, and goes over to the CPU if a GPU fails."""

import logging
import re
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import torch

from .errors import DeviceError

log = logging.getLogger(__name__)

_T = TypeVar("_T")

CPU = torch.device("cpu")

_OF_A_GPU = re.compile(r"CUDA|CUBLAS|CUSPARSE|cuDNN|NVIDIA")
_failed: set[torch.device] = set()  # after most errors, a process cannot use its GPU again


def choose_device(name: str) -> torch.device:
    """The torch device for "auto", "cpu", "cuda" or "cuda:N". "auto" prefers a GPU that works."""
    if name == "auto":
        if not torch.cuda.is_available() or (gpu := torch.device("cuda")) in _failed:
            return CPU
        if error := _trial_error(gpu):
            _give_up(name, gpu, error)
        return CPU if error else gpu
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise DeviceError(
            f'The device is set to "{name}", but torch sees {torch.cuda.device_count()} CUDA '
            'devices. Set runtime.device = "auto", or install a CUDA build of torch.'
        )
    if device != CPU and (error := _trial_error(device)):
        _give_up(name, device, error)
    return device


def on_device(name: str, work: Callable[[torch.device], _T]) -> _T:
    """Do some work on the device that `name` chooses or, if "auto"'s GPU fails, again on the CPU.

    Raises:
        DeviceError: If a GPU that was asked for by name fails.
    """
    device = choose_device(name)
    try:
        return work(device)
    except RuntimeError as error:
        if device == CPU or not _OF_A_GPU.search(str(error)):
            raise
        _give_up(name, device, error)
    return work(CPU)


@cache
def _trial_error(device: torch.device) -> Exception | None:
    """Why a trial product fails, if it does: a listed GPU may be full, taken or too old."""
    try:
        torch.ones(8, 8, device=device).matrix_power(2).sum().item()
    except (RuntimeError, AssertionError) as error:
        return error
    return None


def _give_up(name: str, device: torch.device, error: Exception) -> None:
    cause = str(error).partition("\n")[0].rstrip(". ")
    what = "is out of memory" if "out of memory" in cause else "cannot be used"
    if name != "auto":
        raise DeviceError(
            f'The GPU "{name}" {what}: {cause}. Free or mend it, or set runtime.device = "auto".'
        ) from error
    _failed.add(device)
    log.warning("The GPU %s, so this process goes on with the CPU: %s.", what, cause)
