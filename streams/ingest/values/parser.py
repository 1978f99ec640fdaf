"""The interface of a parser, which reads one value or a whole column by the same rule.

It also unwraps the objects in which serialisers wrap a value.
"""

import base64
import unicodedata
from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...records import EPOCH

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


Values = Any  # a list of Python values, or an Arrow array of strings or of numbers
Shortcut = tuple[Any, NDArray[np.bool_]]  # an Arrow array of results, and which of them count

_ARROW_TYPES = {
    frozenset([str]): pa.string(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
}


class InvalidValue(Exception):
    """Raised with what is wrong with a value, worded to follow it: "is not a number.".

    Attributes:
        reason: The `RejectionReason` of its record.
        is_ambiguous: Whether the value is sound, and a setting has to say what it means.
    """

    def __init__(
        self, problem: str, reason: str = "invalid_field", *, is_ambiguous: bool = False
    ) -> None:
        super().__init__(problem)
        self.reason, self.is_ambiguous = reason, is_ambiguous


class Section(NamedTuple):
    """The section of the config that a remedy points to, and whether `init` has flags for it."""

    name: str
    has_flags: bool = False

    def setting(self, key: str) -> str:
        flag = f" (init --{key.replace('_', '-')})" if self.has_flags else ""
        return f"{self.name}.{key}{flag}"


class Parser(ABC):
    """Reads the values of one field.

    Attributes:
        type: The Arrow type of its results.
    """

    type: Any

    def parse(self, value: Any) -> Any:
        """The meaning of one value, or None for a missing one. It may raise `InvalidValue`."""
        value = unwrapped(value) if type(value) is dict else value
        return None if value is None else self._parse(value)

    def is_given(self, value: Any) -> bool:
        """Whether a value that is parsed to None will do for a required field all the same."""
        return False

    def parse_column(self, values: Values) -> tuple[Any, list[int]]:
        """`parse` for each value: an Arrow array, and the positions of those that it refuses."""
        array = _as_arrow(values) if isinstance(values, list) else values
        if array is not None and array.null_count == len(array):
            return pa.nulls(len(array), self.type), []
        results, done = None, np.zeros(len(values), bool)
        if array is not None and (shortcut := self._shortcut(array)):
            results, done = shortcut[0], shortcut[1] | np.asarray(array.is_null())
            if done.all():
                return results, []
        rest = np.flatnonzero(~done)
        if array is None or not pa.types.is_string(array.type):
            listed = as_list(values)
            parsed, refused = self._parse_each([listed[n] for n in rest.tolist()])
        else:
            parsed, refused = self._parse_distinct(array.take(rest))
        if results is not None:
            parsed = pc.replace_with_mask(results, pa.array(~done), parsed)
        return parsed, rest[refused].tolist()

    @abstractmethod
    def _parse(self, value: Any) -> Any:
        """The rule itself, for a value that is not None."""

    def _shortcut(self, values: Any) -> Shortcut | None:
        """What `_parse` would make of the ordinary values of an Arrow array, without Python."""
        return None

    def _parse_each(self, values: list[Any]) -> tuple[Any, list[int]]:
        results, refused = [], []
        for value in values:
            try:
                results.append(self.parse(value))
            except InvalidValue:
                refused.append(len(results))
                results.append(None)
        return pa.array(results, self.type), refused

    def _parse_distinct(self, texts: Any) -> tuple[Any, list[int]]:
        encoded = texts.dictionary_encode(null_encoding="encode")
        results, refused = self._parse_each(encoded.dictionary.to_pylist())
        codes = encoded.indices.to_numpy()
        return results.take(codes), np.flatnonzero(np.isin(codes, refused)).tolist()


def as_list(values: Values) -> list[Any]:
    return values if isinstance(values, list) else values.to_pylist()


def matches(text: Any, pattern: str) -> NDArray[np.bool_]:
    """Whether each whole string of an Arrow array matches a regular expression. A null does not."""
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))


def tidied(text: str) -> str:
    """Text without padding, and with full-width characters and no-break spaces made plain."""
    return (text if text.isascii() else unicodedata.normalize("NFKC", text)).strip()


def _as_arrow(values: list[Any]) -> Any:
    """An array of the values if they are all text or all numbers, and otherwise None."""
    if not (kinds := frozenset(map(type, values)) - {NoneType}):
        return pa.nulls(len(values))
    with suppress(KeyError, OverflowError, pa.ArrowInvalid):
        return pa.array(values, _ARROW_TYPES[kinds])
    return None
