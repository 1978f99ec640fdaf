"""The graph memory: what each account has lately done, with whom, and where its money came from.

`records` defines what is stored, `tables` gathers the part that some events need and stores it
again, and `timeline` takes that part through the events. `view` is what a window's features read.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
