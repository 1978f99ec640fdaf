"""The record types, their Arrow schemas, event time, topic names and size limits."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
