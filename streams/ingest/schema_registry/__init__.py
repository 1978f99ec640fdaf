"""Avro, Protobuf and JSON Schema, through any registry that speaks Confluent's API."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
