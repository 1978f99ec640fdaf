"""What an operator sees of a stream: metrics, probes, mapping checks and `status`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
