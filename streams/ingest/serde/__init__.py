"""Converts between Kafka messages and Arrow tables, and validates what comes in."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
