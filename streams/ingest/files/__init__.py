"""Reads a user's own export, of any size and in any order.

`unpacking` finds its plain files, and `formats` opens them as text columns. `record_readers` gives
those to the validator that topics use too, and `file_source` sorts the records on disk. `guessing`
proposes the `mapping` that they all follow.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
