"""Cases: alerts that belong together. Nothing here does I/O.

`gatherer` puts each window's alerts into cases, by the rule in `ties`, and is restored from its own
log. `casebook` lays what analysts have done over that log.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
