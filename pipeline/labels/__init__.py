"""The rules for labels: what a label is about, which one holds, and when a window is mature."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
