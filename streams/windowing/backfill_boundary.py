"""Where a backfill ends and the live topic takes over."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class BackfillBoundary:
    """A backfill's edges run from `start` to `end`, towards which none came `pause` after another.

    History knows a live edge for one of them by its id, but not if it is dated before
    `checkable_from`: the export had no ids, or they have been forgotten.
    """

    start: int
    end: int
    pause: int
    checkable_from: int
    first_live: int | None = None  # the earliest time that the topic has sent
    judged: bool = False  # whether every partition has had its say in `first_live`

    @property
    def leaves_gap(self) -> bool:
        return self.first_live is not None and self.first_live - self.end > self.pause
