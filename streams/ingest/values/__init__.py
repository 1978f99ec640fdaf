"""What a value means: the one set of rules for ids, numbers, times and labels.

A cell of a file, a field of a message and a field of a request are all read by these parsers.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
