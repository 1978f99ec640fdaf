"""What every model shares: its input, the scorer protocol, the fit loop, calibration, metrics."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
