"""`deftstream.toml`: its sections, how it is read, and how it is written."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
