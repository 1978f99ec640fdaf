"""Parses a JSON record: a message, a request, or a line of a file."""

import json
import math
from datetime import timedelta
from typing import Any

import msgspec

from ..records.times import EPOCH
from .values.wrappers import unscaled_decimal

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
