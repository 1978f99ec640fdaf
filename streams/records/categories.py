"""The canonical form of a category, which files and topics share.

A model hashes a category's text, so `7995` in a training file and `7995.0` on a topic must become
the same text. Readers apply this form to new input. What the archive holds is never rewritten.
"""

import re
from decimal import Decimal
from typing import Any

import pyarrow as pa

# What databases and spreadsheets write for a missing value. Not "NA", which is also Namibia.
MISSING = frozenset(["", "NULL", "null", "\\N", "NaN", "nan", "N/A", "n/a", "#N/A"])

_BOOLEANS = {"true": "True", "false": "False"}
# How programs print a float or a decimal. "007" and "12E4" are codes, and do not match.
_FRACTIONAL = re.compile(
    r"-?(?:0|[1-9]\d*)(?:\.\d+(?:[eE][-+]?\d{1,3})?|[eE][-+]\d{1,3})", re.ASCII
)


def canonical_category(value: str | float | bool | None) -> str | None:
    """Return the one spelling of a category, or None if the value is missing.

    Padding is removed, booleans become "True" and "False", and a number loses its exponent and
    the zeros that end its fraction. No digit is rounded, and any other text stays as it is.
    """
    if value is None or (text := str(value).strip()) in MISSING:
        return None
    if _FRACTIONAL.fullmatch(text):
        number = Decimal(text)
        digits = f"{number:f}" if number else "0"
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    return _BOOLEANS.get(text.lower(), text)


def canonical_categories(text: Any) -> pa.Array:
    """Apply `canonical_category` to an Arrow array of strings, once for each distinct value."""
    encoded = text.dictionary_encode()
    distinct = list(map(canonical_category, encoded.dictionary.to_pylist()))
    return pa.array(distinct, pa.string()).take(encoded.indices)
