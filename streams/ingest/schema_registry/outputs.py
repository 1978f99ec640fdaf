"""Writes output records as Avro. Each schema follows from the record's type."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from io import BytesIO
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import inspect

from ...records import types
from .client import SchemaRegistry
from .settings import Output

_TYPES: dict[Output, type] = {
    "scores": types.Score,
    "previews": types.Score,
    "revisions": types.Revision,
    "account_scores": types.AccountScore,
    "alerts": types.Alert,
    "cases": types.CaseUpdate,
    "windows": types.WindowSummary,
    "rejected": types.Rejected,
    "decisions": types.Decision,
}
_PRIMITIVES = {
    inspect.NoneType: "null",
    inspect.BoolType: "boolean",
    inspect.IntType: "long",
    inspect.FloatType: "double",
    inspect.StrType: "string",
    inspect.LiteralType: "string",  # an enum could not gain a value
    inspect.BytesType: "bytes",
    inspect.DateTimeType: {"type": "long", "logicalType": "timestamp-micros"},
}


class AvroOutputs:
    """Turns the JSON records of some output topics into Avro, with a registry's frame.

    Args:
        topics: The name of each topic that is Avro. Its subject is `<topic>-value`.
        stepped: Whether times are step numbers.
    """

    def __init__(
        self, registry: SchemaRegistry, topics: Mapping[Output, str], *, stepped: bool
    ) -> None:
        self._registry, self._topics, self._stepped = registry, topics, stepped

    def register(self) -> None:
        """Register the schemas now, so that `encode` will not need the registry."""
        _ = self._writers

    def encode(
        self, output: Output, records: Sequence[bytes] | pa.Array
    ) -> Sequence[bytes] | pa.Array:
        """A topic's records as it is to have them. It may raise `SchemaRegistryError`."""
        if output not in self._topics:
            return records
        from fastavro import schemaless_writer

        (frame, schema), messages = self._writers[output], []
        texts: Any = records.to_pylist() if isinstance(records, pa.Array) else records
        for record in map(msgspec.json.Decoder(_TYPES[output]).decode, texts):
            plain = msgspec.to_builtins(record, builtin_types=(datetime, bytes), str_keys=True)
            schemaless_writer(message := BytesIO(), schema, plain)
            messages.append(frame + message.getvalue())
        return messages

    @cached_property
    def _writers(self) -> dict[Output, tuple[bytes, Any]]:
        from fastavro import parse_schema

        writers = {}
        for output, topic in self._topics.items():
            schema = _schema_of(inspect.type_info(_TYPES[output]), self._stepped)
            frame = self._registry.register(f"{topic}-value", json.dumps(schema))
            writers[output] = frame, parse_schema(schema)
        return writers


def _schema_of(kind: Any, stepped: bool) -> Any:
    match kind:
        case inspect.StructType():
            version = [{"name": "v", "type": "int"}] if kind.tag else []
            fields = version + [_field(each, stepped) for each in kind.fields]
            return {"type": "record", "name": f"deftstream.{kind.cls.__name__}", "fields": fields}
        case inspect.ListType():
            return {"type": "array", "items": _schema_of(kind.item_type, stepped)}
        case inspect.TupleType():
            return {"type": "array", "items": _schema_of(kind.item_types[0], stepped)}
        case inspect.DictType():
            return {"type": "map", "values": _schema_of(kind.value_type, stepped)}
        case (
            inspect.UnionType(types=(inspect.DateTimeType() as date, step))
            | inspect.UnionType(types=(step, inspect.DateTimeType() as date))
        ):
            return _schema_of(step if stepped else date, stepped)
        case inspect.UnionType():
            branches = [_schema_of(each, stepped) for each in kind.types]
            return sorted(branches, key=lambda each: each != "null")  # a default is of the first
    return _PRIMITIVES[type(kind)]


def _field(field: Any, stepped: bool) -> dict[str, Any]:
    described = {"name": field.name, "type": _schema_of(field.type, stepped)}
    if field.required:
        return described
    has_factory = field.default_factory is not msgspec.NODEFAULT
    return described | {"default": field.default_factory() if has_factory else field.default}
