"""Joins the streams and the models: config, history, the engine, storage and the commands.

The names below are the public interface. Other modules may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .notebook.interface import evaluate, init, score, train
    from .training.pyg_snapshots import snapshots

__all__ = ["evaluate", "init", "score", "snapshots", "train"]


def __getattr__(name: str) -> Any:
    # Every command imports this package, and must not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = ".training.pyg_snapshots" if name == "snapshots" else ".notebook.interface"
    return getattr(import_module(module, __name__), name)
