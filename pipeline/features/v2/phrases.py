"""Words that several of set 2's features share."""

import math
from dataclasses import dataclass

from ....streams.records.times import TimeAxis
from ..formatting import counted, duration, number


@dataclass(frozen=True, slots=True)
class Times:
    """Says durations in a stream's own unit: real time, or steps."""

    axis: TimeAxis

    def elapsed(self, seconds: float) -> str:
        """A time in seconds or steps, such as "40 minutes"."""
        return duration(seconds, stepped=self.axis.stepped)

    def span(self, days: float) -> str:
        """A horizon, such as "24 hours" or "30 days"."""
        if self.axis.stepped:
            return counted(math.ceil(days), "step")
        if days <= 1:
            return counted(24 * days, "hour")
        return "a year" if days == 365 else counted(days, "day")


def about(value: float) -> str:
    """An exponentially weighted count, as the whole number that it estimates."""
    if not value >= 0.05:
        return "none"
    return f"about {number(max(round(value), 1))}"


def capped(value: float, cap: int) -> str:
    """A count that stops at the length of a list."""
    return f"{cap} or more" if value >= cap else number(value)


def ordinal(value: float) -> str:
    """ "1st", "2nd", "11th"."""
    n = int(value) if 0 < value < 1e9 else 0
    suffix = "th" if n % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(n % 10, "th")
    return f"{n:,}{suffix}"
