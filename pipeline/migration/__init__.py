"""All that is known of format 1, and how it becomes the present format.

`settings` and `records` are plain functions that import nothing of the pipeline, so any layer may
call them on what it has just read. `archive` rewrites an archive with them, and `home` a home.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
