"""Erases accounts and links from the archive, by giving each a random pseudonym for good.

Every row stays, so other accounts' histories and every score can still be recomputed.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
