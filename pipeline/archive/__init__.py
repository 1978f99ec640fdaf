"""Every input and output of the stream, as Parquet files that manifests make visible."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
