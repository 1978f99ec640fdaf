"""Joins the engine to the archive: commits, snapshots of history, compaction and recovery."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
