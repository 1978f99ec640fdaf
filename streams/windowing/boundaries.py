"""Where a stream's earlier readings ended: its backfill, and the windows that closed before."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..records import WindowSummary
from .windower import NEVER


class BackfillBoundary(msgspec.Struct, frozen=True):
    """The time range that a backfill covered, in ticks. It is stored in the checkpoint.

    Attributes:
        start: The time of the backfill's first edge.
        end: The time of its last edge.
        pause: The longest gap among its last edges. A longer one before the first live edge is
            reported as missing data.
        checkable_from: From this time on, history recognises a backfilled edge by its id. Before
            it, the export had no ids, or they have been forgotten.
        first_live: The earliest time among the first edges read from the topic.
        checked: Whether `first_live` is final: each partition has sent an edge or is fully read.
    """

    start: int
    end: int
    pause: int
    checkable_from: int
    first_live: int | None = None
    checked: bool = False

    @property
    def leaves_gap(self) -> bool:
        """Whether edges seem to be missing between the backfill and the topic."""
        return self.first_live is not None and self.first_live - self.end > self.pause


# Where in its partitions a stream's windows closed, when it was read before. A window that silence
# closed is still open when the same records are read again as a backlog. So an edge that came late
# for it would now be on time, and be filed under another window than before.


class EarlierCloses:
    """For each edge, the first window that was open when it first came.

    Args:
        summaries: One shard's published windows. The oldest may be missing.
        first_open: The window after them that had not closed.
    """

    def __init__(self, summaries: Iterable[WindowSummary] = (), first_open: int = NEVER) -> None:
        last_offsets = {each.window: each.offsets for each in summaries}
        reached: dict[int, int] = {}
        steps = defaultdict(list)
        for window, following in pairwise([*sorted(last_offsets), first_open]):
            for partition, (_, last) in last_offsets[window].items():
                reached[partition] = max(last, reached.get(partition, last))
            for partition, offset in reached.items():
                steps[partition].append((offset, following))
        self._steps = {partition: np.array(each).T for partition, each in steps.items()}

    def first_open(self, partition: int, offsets: NDArray[np.int64]) -> NDArray[np.int64] | None:
        """An edge past the last offset of some windows was in none of them. None if unknown."""
        if (steps := self._steps.get(partition)) is None:
            return None
        return np.append(NEVER, steps[1])[np.searchsorted(steps[0], offsets)]
