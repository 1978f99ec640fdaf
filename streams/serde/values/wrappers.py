"""The objects in which serialisers wrap one value, and the text of any single value."""

import base64
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any

from ...records.times import EPOCH

MAX_EXACT_FLOAT = 2**53  # a larger one may be another id, rounded

# Avro's JSON encoding names a union's branch, and MongoDB's a value's type.
_TAGS = {"string", "int", "long", "float", "double", "boolean"}
_TAGS |= {"$oid", "$date", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal"}
_MAX_DECIMAL_BYTES = 64


def unwrapped(value: dict[str, Any]) -> Any:
    """The single value that an object stands for or, if it stands for none, the object itself."""
    with suppress(ValueError, TypeError, ArithmeticError):
        keys = value.keys()
        if len(keys) == 1 and keys <= _TAGS | {"value"}:  # also Protobuf's google.type.Decimal
            [inner] = value.values()
            return unwrapped(inner) if type(inner) is dict else inner
        if {"value", "scale"} <= keys <= {"value", "scale", "precision"}:  # Debezium; Confluent
            digits = str(value["value"])
            if not digits.removeprefix("-").isdecimal():
                return unscaled_decimal(value["value"], value["scale"])
            if type(value["value"]) is int or len(digits) % 4:  # else they could be base64 too
                return Decimal(digits).scaleb(-int(value["scale"]))
        if keys and keys <= {"units", "nanos", "currency_code", "currencyCode"}:  # Money omits 0s
            return int(value.get("units", 0)) + Decimal(value.get("nanos", 0)).scaleb(-9)
        for seconds, nanos in (("seconds", "nanos"), ("epochSecond", "nano")):
            if {seconds} <= keys <= {seconds, nanos}:
                since = timedelta(0, int(value[seconds]), int(value.get(nanos, 0)) // 1_000)
                return EPOCH + since
        if keys == {"year", "month", "day"}:
            return [value["year"], value["month"], value["day"]]
    return value


def unscaled_decimal(digits: str | bytes, scale: Any) -> Decimal:
    """A decimal from its digits as big-endian two's complement, in bytes or in base64."""
    data = digits if isinstance(digits, bytes) else base64.b64decode(digits, validate=True)
    if len(data) > _MAX_DECIMAL_BYTES:
        raise ValueError("it has too many digits")
    return Decimal(f"{int.from_bytes(data, signed=True)}E{-int(scale)}")


def as_text(value: Any) -> str | None:
    """A value as a file would have it. A whole number has no fraction, so that it can be an id."""
    value = unwrapped(value) if type(value) is dict else value
    whole = type(value) is float and value.is_integer() and abs(value) <= MAX_EXACT_FLOAT
    return None if value is None else str(int(value) if whole else value)
