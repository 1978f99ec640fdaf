"""Where a home's records come from: a dataset, a user's file or its topics, under its config."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
