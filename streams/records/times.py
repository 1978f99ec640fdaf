"""Event time, and its conversion to and from *ticks*.

A tick count is an int64: microseconds since the epoch or, on a stream whose times are step numbers,
plain steps.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

TimeUnit = Literal["auto", "s", "ms", "us", "ns", "excel", "step"]
DateOrder = Literal["auto", "dmy", "mdy", "ymd"]

SECOND = 1_000_000
DAY = 86_400 * SECOND

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
TICKS = {"us": 1, "ms": 1_000, "s": SECOND, "m": 60 * SECOND, "h": 3_600 * SECOND, "d": DAY}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(us|ms|s|m|h|d)")
_PER_UNIT: dict[TimeUnit, float] = {"s": SECOND, "ms": 1_000, "us": 1, "ns": 1e-3, "excel": DAY}
_EXCEL_EPOCH = -25_569 * DAY
# From 1973 to 5138, the size of an epoch number tells its unit.
_LEAST: dict[TimeUnit, float] = {"ns": 1e17, "us": 1e14, "ms": 1e11, "s": 1e8}
# The years 1 to 9999, which RFC 3339 can express.
_EARLIEST, _LATEST = -62_135_596_800 * SECOND, 253_402_300_800 * SECOND - 1


def parse_duration(text: str) -> int:
    """Return the microseconds in a duration such as "90s" or "1.5d"."""
    match = _DURATION.fullmatch(text.strip())
    if match is None:
        raise ValueError(f'{text!r} is not a duration such as "500ms", "30s", "5m", "12h" or "1d"')
    ticks = round(float(match[1]) * TICKS[match[2]])
    if ticks > _LATEST:
        raise ValueError(f"{text!r} is longer than the calendar")
    return ticks


def epoch_unit(number: float) -> TimeUnit | None:
    """The unit that an epoch number's size shows, or None if it is too small to show one."""
    return next((unit for unit, least in _LEAST.items() if number >= least), None)


def in_ticks(numbers: Any, unit: TimeUnit) -> Any:
    """A time or an array of times in a unit of the calendar, as ticks, not yet rounded."""
    ticks = numbers * _PER_UNIT[unit]
    # A spreadsheet's days are no finer than milliseconds.
    return np.rint((ticks + _EXCEL_EPOCH) / 1_000) * 1_000 if unit == "excel" else ticks


def zone_named(name: str) -> ZoneInfo | None:
    """The time zone with a name, or None for "". An unknown one raises ValueError."""
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f'timezone {name!r} is no known zone, such as "Europe/Paris"') from None


@dataclass(frozen=True, slots=True)
class TimeAxis:
    """How a stream writes its times.

    Attributes:
        unit: The unit of times that are numbers. With "auto" their size tells it, and small ones
            are seconds. With "step", times are not dates at all.
        zone: The time zone of times that name none.
    """

    unit: TimeUnit = "s"
    zone: ZoneInfo | None = None

    @property
    def stepped(self) -> bool:
        """Whether times are step numbers."""
        return self.unit == "step"

    @property
    def second(self) -> int:
        """The ticks in a second or, with steps, in a step."""
        return 1 if self.stepped else SECOND

    @property
    def day(self) -> int:
        """The ticks in a day or, with steps, in a step."""
        return 1 if self.stepped else DAY

    @property
    def arrow_type(self) -> pa.DataType:
        """The type of a time column in files that users read."""
        return pa.int64() if self.stepped else pa.timestamp("us", "UTC")

    def ticks(self, time: datetime | float) -> int:
        """Convert a time in the config to ticks, or raise ValueError."""
        if self.stepped:
            if isinstance(time, datetime) or time != int(time):
                raise ValueError(f"{time} is not a whole step number")
            ticks = int(time)
        elif isinstance(time, datetime):
            if time.tzinfo is None:
                if self.zone is None:
                    raise ValueError(f"{time} names no time zone; set edges.message.timezone")
                time = time.replace(tzinfo=self.zone)
            ticks = (time - EPOCH) // _MICROSECOND
        else:
            ticks = in_ticks(time, (epoch_unit(time) or "s") if self.unit == "auto" else self.unit)
        if not _EARLIEST <= ticks <= _LATEST:
            raise ValueError(
                f"{time} is out of range in the unit {self.unit!r}; check edges.message.time_unit"
            )
        return round(ticks)

    def span(self, duration: str | int) -> int:
        """Convert a duration from the config to ticks, or raise ValueError."""
        if not self.stepped:
            return 0 if duration in (0, "0") else parse_duration(str(duration))
        if not str(duration).isdecimal():
            raise ValueError(f"{duration!r} is not a whole number of steps")
        return int(duration)

    def format_one(self, ticks: int) -> Any:
        """Format a single time as `format` does."""
        if self.stepped:
            return int(ticks)
        return f"{np.datetime64(int(ticks), 'us')}Z"

    def format(self, ticks: NDArray[np.int64]) -> list[str] | list[int]:
        """Format times for output records: RFC 3339 in UTC to the microsecond, or steps."""
        if self.stepped:
            return ticks.tolist()
        return np.datetime_as_string(ticks.astype("datetime64[us]"), timezone="UTC").tolist()
