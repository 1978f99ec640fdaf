"""Closed windows in, scores out. Nothing here does I/O, and no result depends on a clock."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
