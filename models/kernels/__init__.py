"""Optional fast paths for scoring. Each is tested against `deft`, and falls back to it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
