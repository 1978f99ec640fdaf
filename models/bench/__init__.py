"""The model benchmark. `python -m deftstream.models.bench` needs no Kafka, Arrow or MLflow."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
