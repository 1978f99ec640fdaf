"""What the stream remembers between windows, and the hash tables that hold it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
