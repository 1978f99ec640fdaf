"""The state behind users' aggregates: exact sliding counts, sums and maxima over event time."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
