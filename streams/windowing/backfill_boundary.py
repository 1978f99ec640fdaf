"""The boundary between a backfill and the live topic that follows it."""

import msgspec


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
