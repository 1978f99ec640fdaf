"""Turns the bytes of a record into plain values: JSON, or any format of a Schema Registry."""

import json
import math
from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

import msgspec

from ...records import EPOCH, MAX_NESTING, MAX_RECORD_BYTES, Envelope, InvalidRecord, nests_too_deep
from ..schema_registry import KEY_HEADER, SchemaRegistry, frame_of, with_frame
from ..values import unscaled_decimal

_decode = msgspec.json.Decoder().decode
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
# Kafka Connect's and Debezium's other logical types, each with the length of its unit.
_DAY, _MILLISECOND, _MICROSECOND = timedelta(1), timedelta(0, 0, 1_000), timedelta(0, 0, 1)
_SINCE_EPOCH = {
    "org.apache.kafka.connect.data.Timestamp": _MILLISECOND,
    "org.apache.kafka.connect.data.Date": _DAY,
}
# Those that count a wall clock, which has no zone.
_WALL_CLOCK = {
    "io.debezium.time.Date": _DAY,
    "io.debezium.time.Timestamp": _MILLISECOND,
    "io.debezium.time.MicroTimestamp": _MICROSECOND,
}
_TIME_OF_DAY = {
    "org.apache.kafka.connect.data.Time": _MILLISECOND,
    "io.debezium.time.Time": _MILLISECOND,
    "io.debezium.time.MicroTime": _MICROSECOND,
}


def parse_json(text: bytes | str) -> Any:
    """Parse any JSON value, or raise ValueError. Python's NaN is null.

    Kafka Connect's envelope is opened: its payload's fields can be found with or without
    `payload.` before them, and have the values that its schema gives them.
    """
    try:
        value = _decode(text)
    except msgspec.DecodeError as error:
        try:
            lenient = json.loads(
                text, parse_constant=_unless_infinite, parse_float=_unless_infinite
            )
            value = _decode(msgspec.json.encode(lenient))
        except ValueError:
            raise error from None
    match value:
        case {"schema": {"type": _} as schema, "payload": payload}:
            payload = _by_schema(payload, schema)
            return {"payload": payload} | payload if type(payload) is dict else payload
    return value


def _unless_infinite(text: str) -> float | str:
    """An infinity stays text, for a parser to refuse. NaN is encoded as null."""
    return text if math.isinf(number := float(text)) else number


def _by_schema(value: Any, schema: Any) -> Any:
    try:
        if type(value) is dict and "fields" in schema:
            schemas = {each["field"]: each for each in schema["fields"]}
            return {key: _by_schema(each, schemas.get(key, {})) for key, each in value.items()}
        if type(value) is list and "items" in schema:
            return [_by_schema(each, schema["items"]) for each in value]
        if type(value) is str and schema.get("name") == _DECIMAL:
            return unscaled_decimal(value, schema["parameters"]["scale"])
        if type(value) is int and (unit := _SINCE_EPOCH.get(schema.get("name"))):
            return EPOCH + value * unit
        if type(value) is int and (unit := _WALL_CLOCK.get(schema.get("name"))):
            return (EPOCH + value * unit).replace(tzinfo=None)
        if type(value) is int and (unit := _TIME_OF_DAY.get(schema.get("name"))):
            return (EPOCH + value * unit).time().isoformat()
    except ArithmeticError:  # as a number, a time beyond 9999 would pass in another unit
        return {schema["name"]: value}
    except (KeyError, TypeError, AttributeError, ValueError):
        pass  # the value is then refused by its field's parser, if it is used at all
    return value


# The first keys of the paths that lead outside a message's value.
ENVELOPE_KEYS = ("$key", "$integer_key", "$header", "$timestamp")


class Deserializer:
    """Reads each message by its own first bytes, so a topic may change its format in mid-stream.

    Without a `registry`, what follows a registry's frame can only be JSON. The `topic` that
    the methods take tells in which of the registry's contexts a schema's id is meant.

    Raises:
        InvalidRecord: From any method, for a message that cannot be read.
        SchemaRegistryError: If there is no telling just now.
    """

    def __init__(self, registry: SchemaRegistry | None = None) -> None:
        self._registry = registry

    def record(self, value: bytes | None, topic: str = "") -> dict[str, Any]:
        """A message's value, which must be an object."""
        if value is None:
            raise InvalidRecord("tombstone", "the message has no value")
        if type(record := self._parse(value, topic)) is not dict:
            raise InvalidRecord("invalid_field", "a record must be an object, with named fields")
        return record

    def as_json(self, value: bytes, topic: str = "") -> bytes:
        """A message in any format, as JSON."""
        return msgspec.json.encode(self._parse(value, topic)) if frame_of(value) else value

    def json_within(
        self, values: Sequence[bytes | None], topic: str = ""
    ) -> Sequence[bytes | None] | None:
        """The values without a frame like the first one's, or None if that is not around JSON."""
        if not (values and (frame := frame_of(values[0] or b""))):
            return values
        try:
            if self._registry and self._registry.reader(frame, topic):
                return None
        except InvalidRecord:
            return None
        return [each and each.removeprefix(frame) for each in values]

    def envelope(
        self, envelope: Envelope, wanted: Collection[str], topic: str = ""
    ) -> dict[str, Any]:
        """The `wanted` ones of the `ENVELOPE_KEYS`, as members for the message's record."""
        key, found = envelope.key, {}
        if "$key" in wanted and key:
            framed = with_frame(key, envelope.headers or (), KEY_HEADER)
            found["$key"] = self._key(framed or key, topic)
        if "$integer_key" in wanted and key:
            if len(key) not in (4, 8):
                raise InvalidRecord("invalid_field", "$integer_key needs a key of 4 or 8 bytes")
            found["$integer_key"] = int.from_bytes(key, signed=True)
        if "$header" in wanted:
            found["$header"] = {name: _text(each) for name, each in envelope.headers or ()}
        if "$timestamp" in wanted and 0 <= (envelope.timestamp or -1) < 1e14:
            found["$timestamp"] = EPOCH + timedelta(milliseconds=envelope.timestamp or 0)
        return found

    def _key(self, key: bytes, topic: str) -> Any:
        try:
            if frame_of(key) or key.startswith((b"{", b'"')):
                return self._parse(key, topic, "key")
            if (text := _text(key)) is key:
                raise InvalidRecord("invalid_field", "it is not text")
        except InvalidRecord as error:
            hint = (
                ". For Kafka's own Integer and Long, map $integer_key" if len(key) in (4, 8) else ""
            )
            raise InvalidRecord(error.args[0], f"$key: {error.args[1]}{hint}") from None
        return text

    def _parse(self, data: bytes, topic: str, part: str = "value") -> Any:
        if len(data) > MAX_RECORD_BYTES:
            raise InvalidRecord("too_large", f"a record may have {MAX_RECORD_BYTES:,} bytes")
        if frame := frame_of(data):
            data = data[len(frame) :]
            if self._registry and (read := self._registry.reader(frame, topic, part)):
                return read(data)
        if nests_too_deep(data):
            raise InvalidRecord("too_large", f"a record may be nested {MAX_NESTING} deep")
        try:
            return parse_json(data)
        except ValueError as error:
            if frame and not self._registry:
                detail = (
                    "it has a Schema Registry's frame, and is not JSON. Set schema_registry.url"
                )
                raise InvalidRecord("unknown_schema", detail) from None
            raise InvalidRecord("invalid_json", str(error)) from None


def _text(data: bytes | None) -> Any:
    """Bytes that are not text stay as they are, for a parser to refuse if they are used."""
    try:
        return data if data is None or b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return data
