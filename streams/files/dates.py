"""Parses times as people write them: dates in any usual order, epoch numbers and steps."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..records.times import DAY, SECOND
from .mapping import FileMapping, FileTimeUnit
from .numbers import NumberParser
from .table_reader import Cells, TableReader, matches, normalised

CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>z|utc|gmt|"
    r"(?:utc|gmt)?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: utc)?)?"
)
_TIME = rf"(?i)^(?P<day>[^:]*?\d)(?:(?:t|,? +(?:at )?){CLOCK})?$"
_COMPACT = r"((?:19|20)\d\d)([01]\d)([0-3]\d)(?:T?([0-2]\d)([0-5]\d)([0-5]\d)(Z?))?"
_NUMBER = r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?"
_DOTTED_DATE = r"\d{1,4}\.\d\d?\.\d{1,4}"
_NO_TIME = r"(?i)-|na|nat|none"

_MINUTE = 60 * SECOND
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 (a wall clock's, in any zone)
_EXCEL_EPOCH = -25_569 * DAY
_TICKS = {"s": SECOND, "ms": 1_000, "us": 1, "ns": 1e-3, "excel": DAY, "step": 1}
# From 1973 to 5138, the size of an epoch number tells its unit.
_EPOCH_UNITS: dict[FileTimeUnit, float] = {"s": 1e8, "ms": 1e11, "us": 1e14, "ns": 1e17}
# A year inside the calendar's ends, which leaves room for any zone and label delay.
_EARLIEST, _LATEST = (int(np.datetime64(year, "us").astype(np.int64)) for year in ("0002", "9999"))

_ORDER_SETTING = "edges.file.date_order (init --date-order)"
_UNIT_SETTING = "edges.file.time_unit (init --time-unit)"
_NOT_A_TIME = "is not a time such as 2024-01-31 16:39:58. Correct it, or remove the row."


class TimeParser:
    """Parses one column of times to ticks.

    The order of day and month is the one that is set, or else the one that the column shows.
    """

    def __init__(self, reader: TableReader, name: str, mapping: FileMapping) -> None:
        self._reader, self.name, self._mapping = reader, name, mapping
        self._numbers = NumberParser(reader, name, mapping.edges.decimal)
        self.order: str | None = None  # once a date has needed one
        self.unit: FileTimeUnit | None = None  # once a number has
        self.zoneless = False  # whether any time has named no zone

    def read(self, cells: Cells) -> pa.Array:
        cells = cells.where(~matches(cells.text, _NO_TIME))
        unit = self._mapping.time_unit
        numeric = are_counts(cells) if unit == "auto" else _are_numeric(cells)
        if unit == "step":
            cells.require(numeric, "is not a step number, as edges.message.time_unit says it is.")
        ticks = np.zeros(len(cells), np.int64)
        for kind, read in (
            (numeric, self._parse_numbers),
            (cells.present & ~numeric, self._parse_dates),
        ):
            if kind.any():
                ticks[kind] = read(
                    replace(cells, text=cells.text.filter(kind), rows=cells.rows[kind])
                )
        return pa.array(ticks, mask=~cells.present)

    def _parse_numbers(self, cells: Cells) -> NDArray[np.int64]:
        numbers, unit = self._numbers.read(cells), self._mapping.time_unit
        if unit == "auto":
            self.unit = unit = self.unit or epoch_unit(numbers[0])
            least = _EPOCH_UNITS.get(unit, np.inf)
            cells.require(
                (least <= numbers) & (numbers < 1_000 * least),
                f"could be a step, a spreadsheet's date or an epoch time. Set {_UNIT_SETTING}.",
            )
        if unit == "step":
            cells.require(numbers % 1 == 0, f"is not a whole step. Set {_UNIT_SETTING}.")
        ticks = numbers * _TICKS[unit] + (_EXCEL_EPOCH if unit == "excel" else 0)
        cells.require(
            (ticks >= _EARLIEST) & (ticks < _LATEST),
            f"is out of range in the unit {unit!r}. Set {_UNIT_SETTING}.",
        )
        if unit == "excel":  # whose days are no finer than milliseconds
            return self._in_zone(np.rint(ticks / 1_000).astype(np.int64) * 1_000)
        return np.rint(ticks).astype(np.int64)

    def _parse_dates(self, cells: Cells) -> NDArray[np.int64]:
        parts = _split(cells)
        cells.require(parts.is_valid(), _NOT_A_TIME)

        def number(name: str) -> NDArray[np.int64]:
            return pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.int64()).to_numpy()

        hour, minute, second = map(number, ("hour", "minute", "second"))
        halved, afternoon = (matches(parts.field("half"), each) for each in (".", "[pP]"))
        offset = number("hours") * 60 + number("minutes")
        cells.require(
            (hour < np.where(halved, 13, 24)) & (minute < 60) & (second < 61) & (offset < 24 * 60),
            _NOT_A_TIME,
        )
        hour = np.where(halved, hour % 12 + 12 * afternoon, hour)
        micros = pc.utf8_slice_codeunits(pc.utf8_rpad(parts.field("fraction"), 6, "0"), 0, 6)
        wall = self._days(cells, parts.field("day")) * DAY + (hour * 60 + minute) * _MINUTE
        wall += second * SECOND + micros.cast(pa.int64()).to_numpy()
        cells.require((wall >= _EARLIEST) & (wall < _LATEST), _NOT_A_TIME)

        ticks = wall - np.where(matches(parts.field("sign"), "-"), -offset, offset) * _MINUTE
        if (zoneless := matches(parts.field("zone"), "")).any():
            ticks[zoneless] = self._in_zone(wall[zoneless])
        return ticks

    def _days(self, cells: Cells, text: Any) -> NDArray[np.int64]:
        """Days since the epoch. A column has few distinct ones, so Python can read each."""
        distinct = text.dictionary_encode()
        codes = distinct.indices.to_numpy()
        days = np.empty(len(distinct.dictionary), np.int64)
        for code, day in enumerate(distinct.dictionary.to_pylist()):
            interpretations = _interpretations(day)
            if interpretations and "" not in interpretations:
                interpretations = {k: v for k, v in interpretations.items() if k in self._orders}
                if len(self._orders) == 1:
                    [self.order] = self._orders
            if len(dates := set(interpretations.values())) != 1:
                raise cells.error_at(
                    int(np.argmax(codes == code)), self._problem(day, interpretations)
                )
            days[code] = (dates.pop() - _EPOCH.date()).days
        return days[codes]

    def _problem(self, day: str, interpretations: dict[str, date]) -> str:
        if interpretations:
            dates = " or ".join(f"{each.day} {each:%B %Y}" for each in interpretations.values())
            orders = " or ".join(f'"{order}"' for order in interpretations)
            return f"could be {dates}. Set {_ORDER_SETTING} to {orders}."
        if not _interpretations(day):
            return _NOT_A_TIME
        orders = " or ".join(sorted(self._orders))
        return f"is not a date in the order {orders}. Correct it, or set {_ORDER_SETTING}."

    @cached_property
    def _orders(self) -> set[str]:
        """The date orders that fit the column, which is read until only one remains."""
        if self._mapping.edges.date_order != "auto":
            return {self._mapping.edges.date_order}
        orders = {"dmy", "mdy", "ymd"}
        for part in self._reader.read(self.name):
            for day in _split(part[self.name]).flatten()[0].drop_null().unique().to_pylist():
                # With slashes or dots, a short year comes first too seldom to ask about it.
                possible = _interpretations(day).keys() - (set() if "-" in day else {"ymd"})
                if orders & possible:  # a date that fits no remaining order is reported later
                    orders &= possible
                if len(orders) == 1:
                    return orders
        return orders

    def _in_zone(self, wall: NDArray[np.int64]) -> NDArray[np.int64]:
        """Convert local times to UTC. A skipped or repeated hour has the earlier offset."""
        self.zoneless = True
        if (zone := self._mapping.zone) is None:
            return wall
        minutes, position = np.unique(wall // _MINUTE, return_inverse=True)
        offsets = [zone.utcoffset(_EPOCH + timedelta(minutes=each)) for each in minutes.tolist()]
        return wall - np.array(offsets, "timedelta64[us]").astype(np.int64)[position]


def epoch_unit(number: float) -> FileTimeUnit:
    """The unit that an epoch number's size shows, or "auto" if it is too small to be one."""
    units: list[FileTimeUnit] = [unit for unit, least in _EPOCH_UNITS.items() if number >= least]
    return units[-1] if units else "auto"


def are_counts(cells: Cells) -> NDArray[np.bool_]:
    """Which cells are plain numbers, and not compact dates such as 20240131."""
    return _are_numeric(cells) & ~matches(cells.text, _COMPACT)


def _are_numeric(cells: Cells) -> NDArray[np.bool_]:
    return matches(cells.text, _NUMBER) & ~matches(cells.text, _DOTTED_DATE)


def _split(cells: Cells) -> Any:
    text = normalised(cells.text)
    if matches(text, _COMPACT).any():
        text = pc.replace_substring_regex(text, f"^{_COMPACT}$", r"\1-\2-\3 \4:\5:\6\7")
        text = pc.replace_substring(text, " ::", "")
    return pc.extract_regex(text, _TIME)


_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+")
_PIECE = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]{3})[a-z]*|([^-/., ])")
_FORMATS = {
    "": ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y"),
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}


@lru_cache(maxsize=16_384)
def _interpretations(day: str) -> dict[str, date]:
    """The date that a text means under each order that fits it, or under "" if it needs none."""
    pieces = " ".join(map("".join, _PIECE.findall(_WEEKDAY.sub("", day.lower()))))
    interpretations = {}
    for order, formats in _FORMATS.items():
        for each in formats:
            with suppress(ValueError):
                interpretations.setdefault(order, datetime.strptime(pieces, each).date())  # noqa: DTZ007
    return interpretations
