"""What a worker tells its operator of each commit."""

import logging
from dataclasses import dataclass, field

from ..runtime.pending_commit import PendingCommit

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Totals:
    """What this worker has committed, and how many edges were `waiting` in open windows."""

    windows: int = 0
    collected: int = 0  # windows that closed while there was no model to score them
    scores: int = 0
    alerts: int = 0
    late: int = 0
    duplicates: int = 0
    rejected: int = 0
    waiting: int = 0
    gaps: list[str] = field(default_factory=list)

    def add(self, work: PendingCommit) -> None:
        summaries, rejected = work.summaries, work.rejected
        self.windows += len(summaries)
        self.rejected += len(rejected)
        for name in ("scores", "alerts", "late", "duplicates"):
            setattr(self, name, getattr(self, name) + sum(getattr(s, name) for s in summaries))
        if summaries:
            log.info(
                "Committed up to window %d of shard %d: %s scores and %s alerts so far",
                *(summaries[-1].window, summaries[-1].shard),
                *(f"{self.scores:,}", f"{self.alerts:,}"),
            )
        if late := sum(each.late for each in summaries):
            log.warning("Edges that came after their window had closed: %d. See window.grace", late)
        if collected := work.collected:
            self.collected += len(collected)
            log.info(
                "Collected up to window %d of shard %d", collected[-1].window, collected[-1].shard
            )
        if rejected:
            log.warning(
                "Records rejected: %d, the first from %s as %s: %r",
                *(len(rejected), rejected[0].topic, rejected[0].reason, rejected[0].detail),
            )
        for gap in work.gaps:
            self.gaps.append(gap.detail)
            log.warning("Going on after a gap. %s", gap.detail)
