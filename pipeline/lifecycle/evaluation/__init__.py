"""Tries a model on past data: `evaluate` beside its baselines, and `score` with no broker."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
