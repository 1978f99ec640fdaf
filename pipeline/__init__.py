"""Joins the streams and the models: config, history, the engine, storage and the commands.

The names in `__init__.pyi` are the public interface. The subpackages may change between releases.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
