"""Reads Avro by its writer's schema, whose logical types become decimals, times and UUIDs.

Registries hold schemas that fastavro refuses, and producers write values that its logical types
cannot hold. Neither may cost a payment, unless the mapping needs that very value.
"""

import json
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from ..messages import InvalidRecord
from ..values.wrappers import unscaled_decimal
from .client import Reader

_PRIMITIVES = {"null", "boolean", "int", "long", "float", "double", "bytes", "string"}
_WRAPPER = "Wrapper"
_GUARDED = "deftstream"  # a logical type that stands in for the one that its `wanted` names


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
        is_text = self._guarded and kind == "string"
        if not is_text and f"{kind}-{logical}" not in LOGICAL_READERS:
            return {"type": kind}
        # The library's own decimals need a precision, and are rounded to it.
        if self._guarded or logical == "decimal":
            return {"type": "bytes" if is_text else kind, "logicalType": _GUARDED, "wanted": schema}
        return {"type": kind, "logicalType": logical}


def _read_guarded(value: Any, layout: dict[str, Any], _: object = None) -> Any:
    """A value as its `wanted` type has it. One that does not fit is left for its parser to refuse.

    That is a text as it stands, or else an object, so that no time is taken for a plain number.
    """
    kind, logical = (wanted := layout["wanted"])["type"], wanted.get("logicalType")
    try:
        if kind == "string":
            value = value.decode()
        elif logical == "decimal":
            return unscaled_decimal(value, wanted.get("scale") or 0)
        read = LOGICAL_READERS.get(f"{kind}-{logical}")
        return read(value, wanted, None) if read else value
    except Exception:  # the library's errors have no common base
        return value if kind == "string" else {logical: value}


LOGICAL_READERS |= {
    f"{kind}-{_GUARDED}": _read_guarded for kind in ("int", "long", "bytes", "fixed")
}
