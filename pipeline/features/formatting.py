"""Formats numbers, times and durations for an analyst. NaN stands for a missing value."""

import math
from datetime import datetime

_UNITS_S = (("day", 86_400), ("hour", 3_600), ("minute", 60))


def number(value: float) -> str:
    """Three significant digits, or a whole number where that has more."""
    if math.isnan(value):
        return "unknown"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e15 else f"{value:.3g}"


def count(value: float) -> str:
    """A count, or a mean of counts."""
    if 1e-5 < value < 0.05:
        return "under 0.1"
    return number(round(value, 1 if value < 10 else 0) + 0.0)


def at_least(faded: float) -> str:
    """A decayed count as a lower bound on the true count: 2.3 gives "at least 3"."""
    return f"at least {number(math.ceil(faded - 1e-3) or 1)}" if faded > 1e-5 else "none"


def of_which(total: str, illicit: str, licit: str) -> str:
    """Join three formatted counts of payments: "9, of which 2 confirmed as fraud and 1 cleared"."""
    known = {"confirmed as fraud": illicit, "cleared": licit}
    parts = [f"{some} {as_what}" for as_what, some in known.items() if some not in ("0", "none")]
    return f"{total}, of which {' and '.join(parts)}" if parts else total


def counted(value: float, noun: str) -> str:
    """A count with its noun: "1 account", "2 accounts"."""
    return f"{(text := count(value))} {noun}{'' if text == '1' else 's'}"


def money(value: float) -> str:
    """An amount, with cents unless it is less than one."""
    return f"{value:,.2f}" if 0.01 <= abs(value) < 1e15 else number(value)


def share(value: float) -> str:
    """A share of 1, as a percentage."""
    return "unknown" if math.isnan(value) else f"{value:.0%}"


def probability(value: float) -> str:
    """A score, with enough digits to tell apart those next to 0 or to 1."""
    return f"{value:.3f}" if 0.002 < value < 0.998 else f"{value:.5f}"


def moment(time: datetime | str | int) -> str:
    """A time in UTC to the second, or a step."""
    return f"step {time}" if isinstance(time, int) else str(time)[:19].replace("T", " ")


def duration(value: float, *, stepped: bool) -> str:
    """Seconds in their largest whole unit, or steps. A missing duration is "never"."""
    if math.isnan(value):
        return "never"
    if stepped:
        return counted(value, "step")
    for unit, seconds in _UNITS_S:
        if value >= seconds:
            return counted(value / seconds, unit)
    return counted(value, "second")
