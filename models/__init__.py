"""The models that score a window's graph, and their training: arrays in, arrays out.

Each package imports only those before it: `core`, `deft`, `kernels`, `scorers`, `bench`.
The names in `__all__` are the public interface. Other modules may change between releases.
"""

from typing import TYPE_CHECKING, Any

from .core.settings import DeftSettings

if TYPE_CHECKING:
    from .deft.layer import DeftLayer

__all__ = ["DeftLayer", "DeftSettings"]


def __getattr__(name: str) -> Any:
    # The config holds `DeftSettings`, and reading it must not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .deft import layer

    return getattr(layer, name)
