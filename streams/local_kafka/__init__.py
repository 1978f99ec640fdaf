"""A real, single-node Apache Kafka on loopback, with nothing for the user to install."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
