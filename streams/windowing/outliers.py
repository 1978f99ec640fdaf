"""Tells an edge that is dated far ahead of its partition from a real jump in time.

Everything here is a function of one partition's last few edge times, so neither the size of a
fetch nor a restart can change an answer.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

SAMPLE_SIZE = 32  # edges
# So many edges of the sample confirm a jump. Fewer may all be outliers.
QUORUM = 8
# The fence is so many typical gaps past the confirmed time, which is QUORUM - 1 gaps behind.
_FENCE_GAPS = 16


class Pace(NamedTuple):
    """Where a partition's edges are in event time, estimated so that outliers have no effect.

    Attributes:
        confirmed: The time that `QUORUM` edges of the sample have reached, or a majority of a
            smaller sample.
        fence: The latest time that fits the partition's usual gaps. Later edges are outliers.
    """

    confirmed: int
    fence: int


def pace_of(times: Sequence[int]) -> Pace:
    """Estimate the pace from a partition's last `SAMPLE_SIZE` edge times, or as many as it has."""
    ordered = sorted(times)
    gaps = sorted(later - earlier for earlier, later in pairwise(ordered))
    ignored = min(QUORUM - 1, len(ordered) // 2)
    confirmed = ordered[-1 - ignored]
    typical_gap = gaps[-1 - ignored] if ignored < len(gaps) else 0
    return Pace(confirmed, fence=confirmed + _FENCE_GAPS * typical_gap)


def latest_plausible(times: Sequence[int]) -> int:
    """The latest of a partition's last edge times that is not an outlier."""
    fence = pace_of(times).fence
    return max(time for time in times if time <= fence)
