"""Joins the streams and the models: config, history, the engine, storage and the commands.

The name below is the public interface. Other modules may change between releases.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .training.pyg_snapshots import snapshots

__all__ = ["snapshots"]


def __getattr__(name: str) -> Any:
    # Every command imports this package, and must not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .training import pyg_snapshots

    return getattr(pyg_snapshots, name)
