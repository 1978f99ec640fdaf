"""Posts alerts, alarms and promotions to a user's receiver.

It is a process of its own that follows the archive and MLflow, so it cannot hold up scoring.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
