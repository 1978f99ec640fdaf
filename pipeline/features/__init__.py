"""What a model is told about a window's nodes and edges, and how each fact is put into words."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
