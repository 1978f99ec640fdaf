"""Chooses where a network runs."""

import torch

from .errors import ModelError


def choose_device(name: str) -> torch.device:
    """The torch device for "auto", "cpu", "cuda" or "cuda:N". "auto" prefers a GPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ModelError(
            f'The device is set to "{name}", but torch sees {torch.cuda.device_count()} CUDA '
            'devices. Set runtime.device = "auto", or install a CUDA build of torch.'
        )
    return device
