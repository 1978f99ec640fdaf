"""Takes apart dates and times of day, as people and programs write them."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from functools import lru_cache
from typing import NamedTuple

# A time of day, with an optional zone: "9:30", "09:30:15.25 pm", "09:30:15+01:00".
CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?"
    r"(?: [a-z]{3,5}| [-+]\d{2,4})?)?"  # Go follows an offset with its zone's name
)
# A date with no separators, and an optional time of day: "20240131", "20240131T093015Z".
COMPACT = re.compile(
    r"((?:19|20)\d\d)([01]\d)([0-3]\d)"
    r"(?:[T ]?([0-2]\d):?([0-5]\d)(?::?([0-5]\d)(?:\.?(\d{3,9}))?)?(Z|[-+]\d\d:?\d\d)?)?"
)

_TIME = re.compile(rf"(?P<day>[^:]*?\d)(?:(?:t|/|,? +(?:at )?){CLOCK})?", re.I | re.ASCII)
# What Java, JavaScript and Go add after an offset: a region, a zone's name, a monotonic clock.
_REMARK = re.compile(
    r"(?:(?<=Z)|(?<=[-+]\d\d:\d\d))\[[\w/+-]+\]$|(?<=[-+]\d{4}) \([\w ]+\)$| m=\S+$"
)
_YEAR_LAST = re.compile(r"^([A-Za-z]{3} [A-Za-z]{3} +\d\d?)( \d\d:.*)( \d{4})$")  # C's and Java's
# Other spellings of what lies between a date and its time of day, each with the usual one.
_RESPELLINGS = [
    (re.compile(pattern), usual)
    for pattern, usual in (
        # Joined fields: a date that has a midnight, a time that has a dummy date, and HHMMSS.
        (r"[T ]00:00(?::00(?:\.0+)?)?/(?=\d)", "/"),
        (r"/(?:1899-12-3[01]|1900-01-01|1970-01-01)[T ]", "/"),
        (r"^(\d{8})/", r"\1 "),
        (r"(?<=\d)[/ ](\d)([0-5]\d)([0-5]\d)$", r" 0\1:\2:\3"),
        (r"(?<=\d)[/ ](\d\d)([0-5]\d)([0-5]\d)$", r" \1:\2:\3"),
        (r"(?<=\d)[- ](\d\d)\.(\d\d)\.(\d\d)\b", r" \1:\2:\3"),  # Oracle's and Db2's
        (r"^(\d\d[A-Za-z]{3}\d{2,4}):", r"\1 "),  # SAS's
    )
]
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+")
_PIECE = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]{3})[a-z]*|([^-/., ])")
# The formats for each order of day, month and year. Those under "" can be read in only one way.
_FORMATS = {
    "": ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y"),
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
_MAX_CHARACTERS = 120


class WrittenTime(NamedTuple):
    """A timestamp's text in parts. `day` is the date, still as text, for `dates_by_order`."""

    day: str
    since_midnight: timedelta
    zone: timezone | None


def split_time(text: str) -> WrittenTime | None:
    """Take a time's text apart. None means that it is not a date with a valid time of day."""
    if len(text) > _MAX_CHARACTERS:
        return None
    for pattern, usual in _RESPELLINGS:
        text = pattern.sub(usual, text)
    if compact := COMPACT.fullmatch(text):
        clock = r" \4:\5" + (r":\6" if compact[6] else "") + (r".\7" if compact[7] else "")
        text = compact.expand(r"\1-\2-\3" + (rf"{clock}\8" if compact[4] else ""))
    if not (parts := _TIME.fullmatch(_YEAR_LAST.sub(r"\1\3\2", _REMARK.sub("", text)))):
        return None
    hour, minute, second, hours, minutes = (
        int(each or 0) for each in parts.group("hour", "minute", "second", "hours", "minutes")
    )
    offset, half = hours * 60 + minutes, parts["half"]
    if hour >= (13 if half else 24) or minute >= 60 or second >= 61 or offset >= 24 * 60:
        return None
    hour = hour % 12 + 12 * (half in "pP") if half else hour
    micros = int((parts["fraction"] or "").ljust(6, "0")[:6])
    zone = timezone(timedelta(minutes=-offset if parts["sign"] == "-" else offset))
    since_midnight = timedelta(0, (hour * 60 + minute) * 60 + second, micros)
    return WrittenTime(parts["day"], since_midnight, zone if parts["zone"] else None)


@lru_cache(maxsize=16_384)
def dates_by_order(day: str) -> dict[str, date]:
    """The dates that a text may mean, by the order of its fields: "dmy", "mdy" or "ymd".

    "03/04/2024" has a date under "dmy" and another under "mdy". A text that needs no order, such as
    "2024-04-03" or "3 Apr 2024", has its date under "".
    """
    pieces = " ".join(map("".join, _PIECE.findall(_WEEKDAY.sub("", day.lower()))))
    found = {}
    for order, formats in _FORMATS.items():
        for each in formats:
            with suppress(ValueError):
                found.setdefault(order, datetime.strptime(pieces, each).date())  # noqa: DTZ007
    return found


def likely_orders(day: str) -> set[str]:
    """The orders that a date may be in. Only with dashes does a short year often come first."""
    return dates_by_order(day).keys() - (set() if "-" in day else {"ymd"})


def is_date(text: str) -> bool:
    """Whether a text is a date, with or without a time of day, and could not be a number."""
    return not text.isdecimal() and bool((time := split_time(text)) and dates_by_order(time.day))
