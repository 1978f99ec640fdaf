"""A worker's running totals, and the log lines of each commit."""

import logging
from dataclasses import dataclass, field

from ..runtime.pending_commit import PendingCommit

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Totals:
    """What one run of the worker has committed. It is the output of `worker --json`.

    Attributes:
        windows: Windows that were scored.
        collected: Windows that closed while there was no model to score them.
        waiting: Edges in windows that were still open at the last poll.
        gaps: A description of each stretch of input that is known to be missing.
    """

    windows: int = 0
    collected: int = 0
    scores: int = 0
    alerts: int = 0
    late: int = 0
    duplicates: int = 0
    rejected: int = 0
    waiting: int = 0
    gaps: list[str] = field(default_factory=list)

    def add(self, pending: PendingCommit) -> None:
        """Count a commit that has succeeded, and log it."""
        summaries = pending.summaries
        self.windows += len(summaries)
        self.collected += len(pending.collected)
        self.scores += sum(each.scores for each in summaries)
        self.alerts += len(pending.alerts)
        self.late += sum(each.late for each in summaries)
        self.duplicates += sum(each.duplicates for each in summaries)
        self.rejected += len(pending.rejected)
        self.gaps += [gap.detail for gap in pending.gaps]
        self._log(pending)

    def _log(self, pending: PendingCommit) -> None:
        if summaries := pending.summaries:
            last = summaries[-1]
            counts = f"{self.scores:,} scores and {self.alerts:,} alerts so far"
            log.info("Committed up to window %d of shard %d: %s", last.window, last.shard, counts)
        if late := sum(each.late for each in summaries):
            log.warning("Edges that came after their window had closed: %d. See window.grace", late)
        if collected := pending.collected:
            last = collected[-1]
            log.info("Collected up to window %d of shard %d", last.window, last.shard)
        if rejected := pending.rejected:
            first = f"{rejected[0].topic} as {rejected[0].reason}: {rejected[0].detail!r}"
            log.warning("Records rejected: %d, the first from %s", len(rejected), first)
        for gap in pending.gaps:
            log.warning("Going on after a gap. %s", gap.detail)
