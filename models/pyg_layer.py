"""`DeftLayer` as users import it: with PyG, which cannot be imported alone on every torch."""

from .core import pyg
from .deft import DeftLayer

__all__ = ["DeftLayer", "pyg"]
