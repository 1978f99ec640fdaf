"""The models that score a window's graph, and their training: arrays in, arrays out.

Each package imports only those before it: `core`, `deft`, `kernels`, `scorers`, `bench`.
The names in `__init__.pyi` are the public interface. The subpackages may change between releases.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
