"""Reads Avro by its writer's schema, whose logical types become decimals, times and UUIDs."""

import json
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader

from ..messages import InvalidRecord
from .client import Reader


def avro_reader(schema: str, references: dict[str, str]) -> Reader:
    """The reader of a schema, or ValueError. `references` are in an order that can be parsed."""
    named: dict[str, Any] = {}
    try:
        for each in references.values():
            parse_schema(json.loads(each), named)
        parsed = parse_schema(json.loads(schema), named)
    except Exception as error:  # the library's errors have no common base
        raise ValueError(f"{type(error).__name__}: {error}") from None

    def read(data: bytes) -> Any:
        source = BytesIO(data)
        try:
            record = schemaless_reader(source, parsed, None)
        except Exception as error:  # bytes that do not fit the schema may raise anything
            detail = f"it does not fit its Avro schema ({type(error).__name__}: {error})"
            raise InvalidRecord("invalid_encoding", detail) from None
        if source.tell() < len(data):
            raise InvalidRecord("invalid_encoding", "it is longer than its Avro schema says")
        return record

    return read
