"""Parses times to ticks: dates in any usual spelling, epoch numbers, steps, and time zones."""

import re
from collections.abc import Callable, Set
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...records import EPOCH, TimeAxis, TimeUnit, epoch_unit, in_ticks, zone_named
from .dates import COMPACT, dates_by_order, likely_orders, split_time
from .numbers import NumberParser, is_no_number
from .parser import InvalidValue, Parser, Section, Shortcut, as_text, matches, tidied, unwrapped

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


ALL_ORDERS = frozenset(["dmy", "mdy", "ymd"])

_MICROSECOND = timedelta(microseconds=1)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?:Z|[-+][\d:]+)?)?", re.ASCII)
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?", re.ASCII)
_DOTTED_DATE = re.compile(r"\d{1,4}\.\d\d?\.\d{1,4}")
# Year, month, day, hour and so on: as Jackson lists them, or as joined columns give them.
_FIELDS = re.compile(
    r"\[\d{4}(?:, ?\d{1,9}){2,6}\]|\d{4}(?:/\d\d?){3,5}|"
    r"\[\d{4}(?:, ?\d\d?){2}\]/\[\d\d?(?:, ?\d{1,9}){1,3}\]",
    re.ASCII,
)
_DAY_AND_FRACTION = re.compile(r"(\d{5})/(0(?:\.\d+)?)", re.ASCII)  # a spreadsheet's, joined
_ZONE_NAME = re.compile(r"\d:\d\d (?!UTC|GMT|[AP]M)[A-Z]{3,4}\b")
# The sizes of 20240131, 202401311605, 20240131160500 and that with milliseconds, over 19 to 21.
_COMPACT_SIZES = (1e6, 1e10, 1e12, 1e15)
# Between these lie a spreadsheet's days, and dates such as 240131, 2024031 and 31012024.
_LEAST_DATE, _LEAST_EPOCH = 1e4, 1e8
_DOT_NET = re.compile(r"/Date\((-?\d{1,15})(?:[-+]\d{4})?\)/", re.ASCII)
# A year inside the calendar's ends, which leaves room for any zone and label delay.
_EARLIEST, _LATEST = (int(np.datetime64(year, "us").astype(np.int64)) for year in ("0002", "9999"))
_MAX_EXACT_TICKS = 2**53  # in a float64: the years 1685 to 2254
_NOT_A_TIME = "is not a time such as 2024-01-31 16:39:58. Correct it."


def is_count(text: str) -> bool:
    """Whether a time's text is a plain number, and not a date such as 20240131 or 1.2.24."""
    return _is_numeric(text) and not COMPACT.fullmatch(text)


def _is_numeric(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text)) and not _DOTTED_DATE.fullmatch(text)


class TimeParser(Parser):
    """Parses times.

    Args:
        section: Where the unit and the order of dates are set.
        axis: The unit of numbers, and the zone of times that name none. Without one, that is UTC.
        numbers: Reads numbers that are text.
        orders: Gives the orders that dates may be in. It is called only for a date that needs one,
            since it may have to search a file.
        small_epochs: Whether, in the unit "auto", a number too small to show its unit is seconds.
            One that could be a date, as 45376 and 20240325 could, is refused even so. Without
            this, 20240325 is a date, and any other is refused.

    Attributes:
        order: The order of day and month, once a date has needed it.
        met_compact_day: Whether a date has been eight digits, as 20240131 is.
        unit: The unit that the size of a number has shown, once one has.
    """

    type = pa.int64()

    def __init__(
        self,
        section: Section,
        axis: TimeAxis,
        numbers: NumberParser,
        orders: Callable[[], Set[str]],
        *,
        small_epochs: bool,
    ) -> None:
        self.order: str | None = None
        self.unit: TimeUnit | None = None
        self._zoneless = self.met_compact_day = False
        self._axis, self._numbers, self._orders = axis, numbers, orders
        self._small_epochs = small_epochs
        self._unit_setting = section.setting("time_unit")
        self._order_setting = section.setting("date_order")

    @property
    def assumed_utc(self) -> bool:
        """Whether any time has been taken for UTC, since neither it nor the axis names a zone."""
        return self._zoneless and self._axis.zone is None

    def parse(self, value: Any) -> int | None:
        if type(value) is not Zoned:
            return super().parse(value)
        given = unwrapped(value.value) if type(value.value) is dict else value.value
        return self._parse(given, zone_of(value.zone))

    def _parse(self, value: Any, zone: tzinfo | None = None) -> int | None:
        if type(value) in (str, list):
            value = self._read(tidied(str(value)))
        if value is None or value != value:
            return None
        if type(value) in (int, float, Decimal):
            return self._from_number(value, zone)
        if self._axis.stepped:
            raise InvalidValue(
                "is not a step number, as edges.message.time_unit says it is.", "invalid_time"
            )
        if not isinstance(value, date):
            raise InvalidValue(_NOT_A_TIME)
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        if not _EARLIEST <= (ticks := self._from_moment(moment, zone)) < _LATEST:
            raise InvalidValue(_NOT_A_TIME)
        return ticks

    def _read(self, text: str) -> datetime | float | None:
        with suppress(ValueError, OverflowError):
            if _ISO.fullmatch(text):
                return datetime.fromisoformat(text)
            if _FIELDS.fullmatch(text):
                fields: Any = list(map(int, re.findall(r"\d+", text)))
                return datetime(*fields[:6], *(nanos // 1_000 for nanos in fields[6:]))  # noqa: DTZ001
            if found := _DAY_AND_FRACTION.fullmatch(text):
                return _from_spreadsheet(int(found[1]) + float(found[2]))
            if found := _DOT_NET.fullmatch(text):
                return EPOCH + timedelta(milliseconds=int(found[1]))
        if is_no_number(text) or text.lower() == "nat":
            return None
        if is_count(text) if self._axis.unit == "auto" else _is_numeric(text):
            return self._numbers.parse(text)
        self.met_compact_day |= len(text) == 8 and text.isdecimal()
        if not (written := split_time(text)):
            if _ZONE_NAME.search(text):
                raise InvalidValue("is not a time: several zones share its letters. Use an offset.")
            raise InvalidValue(_NOT_A_TIME)
        if not 1 < (day := self._date(written.day)).year < 9999:
            raise InvalidValue(_NOT_A_TIME)
        return datetime.combine(day, time(), written.zone) + written.since_midnight

    def _date(self, day: str) -> date:
        if not (readings := dates_by_order(day)):
            raise InvalidValue(_NOT_A_TIME)
        if "" in readings:
            return readings[""]
        if len(orders := self._orders()) == 1:
            [self.order] = orders
        else:
            orders &= likely_orders(day) or orders
        readings = {order: each for order, each in readings.items() if order in orders}
        if len(distinct := set(readings.values())) == 1:
            return distinct.pop()
        if not readings:
            raise InvalidValue(
                f"is not a date in the order {' or '.join(sorted(self._orders()))}. Correct it, or "
                f"set {self._order_setting}."
            )
        meanings = " or ".join(f"{each.day} {each:%B %Y}" for each in readings.values())
        choices = " or ".join(f'"{order}"' for order in readings)
        problem = f"could be {meanings}. Set {self._order_setting} to {choices}."
        raise InvalidValue(problem, "invalid_time", is_ambiguous=True)

    def _from_moment(self, moment: datetime, zone: tzinfo | None) -> int:
        """An hour that a zone skips or repeats has the earlier offset."""
        if moment.tzinfo is None:
            self._zoneless |= zone is None
            moment = moment.replace(tzinfo=zone or self._axis.zone or UTC)
        return (moment - EPOCH) // _MICROSECOND

    def _from_number(self, number: Any, zone: tzinfo | None) -> int | None:
        if not abs(number) < 1e30:
            raise InvalidValue(_NOT_A_TIME)
        if self._axis.stepped:
            if number % 1 or not _EARLIEST <= number < _LATEST:
                raise InvalidValue(
                    f"is not a whole step. Set {self._unit_setting}.", "invalid_time"
                )
            return int(number)
        if self._may_be_compact(number) and number % 1 == 0 and COMPACT.fullmatch(str(int(number))):
            if number < _LEAST_EPOCH and self._small_epochs and self._orders() != {"ymd"}:
                raise InvalidValue(
                    f'could be a date or seconds. Set {self._order_setting} to "ymd" for a date, '
                    f'or {self._unit_setting} to "s".',
                    "invalid_time",
                    is_ambiguous=True,
                )
            return self._parse(str(int(number)), zone)
        if (unit := self._unit_of(number)) is None:
            raise InvalidValue(
                "could be a step, a spreadsheet's date or an epoch time. "
                f"Set {self._unit_setting}.",
                "invalid_time",
            )
        ticks = in_ticks(float(number), unit)
        if not _EARLIEST <= ticks < _LATEST:
            raise InvalidValue(
                f"is out of range in the unit {unit!r}. Set {self._unit_setting}.", "invalid_time"
            )
        if unit == "excel":  # whose days are a wall clock's
            return self._from_moment(_from_spreadsheet(float(number)), zone)
        return round(ticks)

    def _may_be_compact(self, number: Any) -> bool:
        """Whether a number has the size of 20240131 or of 20240131160500."""
        return self._axis.unit == "auto" and any(19 * n <= number < 21 * n for n in _COMPACT_SIZES)

    def _unit_of(self, number: Any) -> TimeUnit | None:
        if self._axis.unit != "auto":
            return self._axis.unit
        self.unit = epoch_unit(number) or (
            "s" if self._small_epochs and number < _LEAST_DATE else None
        )
        return self.unit

    def _shortcut(self, values: Any) -> Shortcut | None:
        if pa.types.is_string(values.type):
            first = values.drop_null()[0].as_py()
            if _ISO.fullmatch(first):
                return None if self._axis.stepped else self._from_iso(values, first)
            if not matches(values, r"\d{1,19}").all() or COMPACT.fullmatch(first):
                return None
        numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        least, most = np.nanmin(numbers, initial=np.inf), np.nanmax(numbers, initial=-np.inf)
        if self._axis.stepped:
            ticks = np.where(np.trunc(numbers) == numbers, numbers, np.nan)
        else:
            unit = self._unit_of(least)
            if unit in (None, "excel") or unit != self._unit_of(most):
                return None
            if self._axis.unit == "auto" and (
                least < _LEAST_DATE <= most
                or any(least < 21 * n and most >= 19 * n for n in _COMPACT_SIZES)
            ):
                return None
            with np.errstate(over="ignore"):
                ticks = np.rint(in_ticks(numbers, unit))
        return _in_range(ticks)

    def _from_iso(self, texts: Any, first: str) -> Shortcut | None:
        zoned = bool(re.search(r"Z$|[-+][\d:]+$", first[11:]))
        if not zoned and self._axis.zone:
            return None
        try:
            moments = texts.cast(pa.timestamp("ns", "UTC") if zoned else pa.timestamp("ns"))
        except pa.ArrowInvalid:
            return None
        self._zoneless |= not zoned
        ticks = moments.cast(pa.int64()).fill_null(0).to_numpy() // 1_000
        # Arrow also takes an hour with no minutes.
        return pa.array(ticks, mask=np.asarray(texts.is_null())), ~matches(
            texts, ".{11}\\d\\d(?:[^:].*)?"
        )


def _from_spreadsheet(days: float) -> datetime:
    return (EPOCH + round(in_ticks(days, "excel")) * _MICROSECOND).replace(tzinfo=None)


def _in_range(ticks: Any) -> Shortcut:
    exact = np.abs(ticks) < _MAX_EXACT_TICKS
    return pa.array(np.where(exact, ticks, 0).astype(np.int64), mask=~exact), exact
