"""Reads times on the clocks of a time zone."""

from datetime import datetime, tzinfo
from functools import lru_cache
from typing import Any

import numpy as np

from ....streams.records.times import SECOND

_STEP_S = 900  # clocks are changed on a quarter of an hour
# The second day of the year 1 and the last but one of 9999, between which any zone has a date.
_FIRST_S, _LAST_S = -62_135_510_400, 253_402_128_000


def wall_clock(ticks: Any, zone: tzinfo) -> Any:
    """One time or an array, in ticks, moved by the zone's offset from UTC at that time."""
    steps = ticks // (_STEP_S * SECOND)
    if not np.ndim(steps):
        return ticks + _offset(int(steps), zone)
    distinct, places = np.unique(steps, return_inverse=True)
    return ticks + np.array([_offset(int(each), zone) for each in distinct])[places]


@lru_cache(maxsize=1_024)
def _offset(step: int, zone: tzinfo) -> float:
    moment = datetime.fromtimestamp(min(max(step * _STEP_S, _FIRST_S), _LAST_S), zone)
    offset = moment.utcoffset()
    return offset.total_seconds() * SECOND if offset else 0
