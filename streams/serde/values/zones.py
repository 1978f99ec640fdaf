"""Parses the time zone that a record has in a field of its own."""

import re
from contextlib import suppress
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from ...records.times import zone_named
from .numbers import is_no_number
from .parser import InvalidValue, Parser, tidied
from .wrappers import as_text

_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])(?:([01]?\d)(?::([0-5]\d))?|([01]\d)([0-5]\d))")
# The abbreviations that processors' reports use, in hours from UTC. China shares CST with Chicago,
# and India IST with Israel and Ireland, so those are left out.
_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2}
_HOURS |= {"EET": 2, "EEST": 3, "MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9}
_HOURS |= {"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_HOURS |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_LONGEST = 64


class Zoned(NamedTuple):
    """A time's value, with the zone that its record gives."""

    value: Any
    zone: Any


def zone_of(value: Any) -> tzinfo | None:
    """The zone that "Europe/Paris", "+01:00", "UTC+1" or "CET" means, or None if none."""
    text = tidied(as_text(value) or "")
    return _zone_of(text) if len(text) <= _LONGEST else None


@lru_cache(maxsize=1_024)
def _zone_of(text: str) -> tzinfo | None:
    if (letters := text.upper().replace("\N{MINUS SIGN}", "-")) in _HOURS:
        return timezone(timedelta(hours=_HOURS[letters]))
    if offset := _OFFSET.fullmatch(letters):
        minutes = 60 * int(offset[2] or offset[4]) + int(offset[3] or offset[5] or 0)
        return timezone(timedelta(minutes=-minutes if offset[1] == "-" else minutes))
    with suppress(ValueError):
        return zone_named(text)
    return None


class ZoneParser(Parser):
    """Refuses a value that is no zone. A `TimeParser` applies the others, as part of a `Zoned`."""

    type = pa.string()

    def _parse(self, value: Any) -> str | None:
        if is_no_number(text := tidied(str(value))):
            return None
        if not zone_of(text):
            raise InvalidValue(
                'is not one time zone, as "Europe/Paris" and "+01:00" are. Correct it, or clear '
                "zone and set timezone (init --zone '' --timezone ZONE)."
            )
        return text
