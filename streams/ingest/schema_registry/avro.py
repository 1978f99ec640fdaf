"""Reads Avro by its writer's schema, whose logical types become decimals, times and UUIDs.

Registries hold schemas that fastavro refuses, and producers write values that its logical types
cannot hold. Neither may cost a payment, unless the mapping needs that very value.
"""

import json
from datetime import timedelta
from decimal import Decimal
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from ...records import EPOCH, InvalidRecord
from ..values import unscaled_decimal
from .client import Reader

_PRIMITIVES = {"null", "boolean", "int", "long", "float", "double", "bytes", "string"}
_WRAPPER = "Wrapper"
_MILLISECOND, _MICROSECOND = timedelta(milliseconds=1), timedelta(microseconds=1)


def avro_reader(schema: str, references: dict[str, str]) -> Reader:
    """The reader of a schema, or ValueError. `references` are in an order that can be parsed."""
    try:
        schemas = [json.loads(each) for each in (*references.values(), schema)]
        usual, guarded = (_Layout(guarded=each).parse(schemas) for each in (False, True))
    except Exception as error:  # the library's errors have no common base
        raise ValueError(f"{type(error).__name__}: {error}") from None

    def read(data: bytes) -> Any:
        try:
            record = schemaless_reader(source := BytesIO(data), usual, None)
        except Exception:  # bytes that do not fit the schema may raise anything
            try:
                source = BytesIO(data)
                record = schemaless_reader(source, guarded, None, handle_unicode_errors="replace")
            except Exception as error:
                detail = f"it does not fit its Avro schema ({type(error).__name__}: {error})"
                raise InvalidRecord("invalid_encoding", detail) from None
        if source.tell() < len(data):
            raise InvalidRecord("invalid_encoding", "it is longer than its Avro schema says")
        return record

    return (lambda data: read(data)["value"]) if usual["name"] == _WRAPPER else read


class _Layout:
    """Cuts schemas down to what says how their bytes are read: no defaults, aliases or the like.

    Args:
        guarded: Whether texts and logical types go through `_read_guarded`, which is slower.
    """

    def __init__(self, *, guarded: bool) -> None:
        self._guarded = guarded
        self._names: dict[str, str] = {}  # each full name, and the plain one that replaces it
        self._symbols: list[tuple[list[str], list[str]]] = []

    def parse(self, schemas: list[Any]) -> Any:
        """The last schema as a record. Any other type is put in one, as its field `value`."""
        named, parsed = {}, None
        for schema in schemas:
            layout = self._of(schema, "")
            # The library keeps the referenced types only with a record, and not with a union.
            if not (isinstance(layout, dict) and layout["type"] == "record"):
                fields = [{"name": "value", "type": layout}]
                layout = {"type": "record", "name": _WRAPPER, "fields": fields}
            parsed = parse_schema(layout, named)
        # Filled in after its check, which refuses the letters beyond ASCII that Java allows.
        for unchecked, symbols in self._symbols:
            unchecked += symbols
        return parsed

    def _of(self, schema: Any, space: str) -> Any:
        if isinstance(schema, list):
            return [self._of(each, space) for each in schema]
        schema = schema if isinstance(schema, dict) else {"type": schema}
        match kind := schema["type"]:
            case "array" | "map":
                part = "items" if kind == "array" else "values"
                return {"type": kind, part: self._of(schema[part], space)}
            case "record" | "error":
                name, space = self._define(schema, space)
                fields = [
                    {"name": each["name"], "type": self._of(each["type"], space)}
                    for each in schema["fields"]
                ]
                return {"type": "record", "name": name, "fields": fields}
            case "enum":
                self._symbols.append((unchecked := [], schema["symbols"]))
                return {"type": kind, "name": self._define(schema, space)[0], "symbols": unchecked}
            case "fixed":
                name = self._define(schema, space)[0]
                return {"name": name, "size": schema["size"]} | self._scalar(schema)
            case str() if kind in _PRIMITIVES:
                return layout if len(layout := self._scalar(schema)) > 1 else layout["type"]
            case str():  # as in Java, a name that its namespace lacks may be in none
                return self._names.get(f"{space}.{kind}") or self._names.get(kind, kind)
        return self._of(kind, space)

    def _define(self, schema: dict[str, Any], space: str) -> tuple[str, str]:
        """A named type's plain name, and its namespace."""
        given, _, name = schema["name"].rpartition(".")
        space = given or schema.get("namespace", space) or ""
        full = f"{space}.{name}" if space else name
        return self._names.setdefault(full, f"Type{len(self._names)}"), space

    def _scalar(self, schema: dict[str, Any]) -> dict[str, Any]:
        kind, logical = schema["type"], schema.get("logicalType")
        if f"{kind}-own-{logical}" in LOGICAL_READERS:
            logical = f"own-{logical}"
        usual = {"type": kind}
        if f"{kind}-{logical}" in LOGICAL_READERS:
            usual |= {"logicalType": logical, "scale": schema.get("scale") or 0}
        if self._guarded and (kind == "string" or len(usual) > 1):
            raw = "bytes" if kind == "string" else kind
            return {"type": raw, "logicalType": "guarded", "usual": usual}
        return usual


def _read_guarded(value: Any, layout: dict[str, Any], _: object) -> Any:
    """A value as its `usual` layout reads it. One that does not fit is left for a parser to refuse.

    A text stays as it is. Anything else is put in an object, so that no time passes for a number.
    """
    kind, logical = (usual := layout["usual"])["type"], usual.get("logicalType")
    try:
        value = value.decode() if kind == "string" else value
        return LOGICAL_READERS[f"{kind}-{logical}"](value, usual, None) if logical else value
    except Exception:  # the library's errors have no common base
        return value if kind == "string" else {logical.removeprefix("own-"): value}


def _read_decimal(digits: bytes, layout: dict[str, Any], _: object) -> Decimal:
    """The library's own needs a precision, and rounds to it."""
    return unscaled_decimal(digits, layout["scale"])


LOGICAL_READERS |= {
    **{f"{kind}-guarded": _read_guarded for kind in ("int", "long", "bytes", "fixed")},
    "bytes-own-decimal": _read_decimal,
    "fixed-own-decimal": _read_decimal,
    # Twice as fast as the library's, and every payment has one.
    "long-own-timestamp-millis": lambda count, _, __: EPOCH + count * _MILLISECOND,
    "long-own-timestamp-micros": lambda count, _, __: EPOCH + count * _MICROSECOND,
}
