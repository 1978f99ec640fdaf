"""What the suspect graph needs of the archive: its own log, and the scores that it may recall."""

from bisect import bisect_left
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ...streams.records import columns
from ...streams.windowing import NEVER
from ..archive import Archive, Commit
from ..config import SuspectLimits
from ..engine import RECALLED, ScoredPayments, Suspects
from ..state import WindowContext


def last_with_scores(archive: Archive, last: Commit) -> Commit | None:
    """The latest commit up to which a model has scored every window."""
    if last.unscored_from is None:
        return last
    return archive.commit(last.unscored_from - 1) if last.unscored_from else None


def first_unscored(archive: Archive, last: Commit) -> int:
    """The window from which a model has yet to score."""
    scored = last_with_scores(archive, last)
    return scored.progress.first_open if scored else NEVER


def restore_suspects(
    archive: Archive, last: Commit, limits: SuspectLimits, closed: int, before: int
) -> Suspects:
    """The suspect graph as it stood before a window.

    Args:
        closed: The last window with payments before that one, at whose close suspects expired.
    """
    first = max(closed - limits.memory, NEVER)
    wanted = (pc.field("added_in") >= first) & (pc.field("changed_in") < before)
    return Suspects.empty(limits).with_log(
        archive.select(archive.since(last, first), "suspects", wanted)
    )


def latest_suspects(archive: Archive, last: Commit, limits: SuspectLimits) -> Suspects:
    """The suspect graph as it stands after a commit."""
    scored = last_with_scores(archive, last)
    if not scored or scored.last_scored is None:
        return Suspects.empty(limits)
    return restore_suspects(archive, last, limits, scored.last_scored, scored.progress.first_open)


def follow_suspects(archive: Archive, known: Commit, last: Commit, suspects: Suspects) -> Suspects:
    """As `latest_suspects`, given those of an earlier commit. If none has changed, it is those."""
    if known.unscored_from is not None or known.sequence < last.start:
        return latest_suspects(archive, last, suspects.graph.limits)
    log = archive.select(range(known.sequence + 1, last.sequence + 1), "suspects")
    suspects = suspects.with_log(log) if len(log) else suspects
    has_closed = last.last_scored is not None and last.last_scored != known.last_scored
    return suspects.at(last.last_scored or 0) if has_closed else suspects


class SuspectReplay:
    """The suspect graph as it stood before each of a shard's windows, from one on."""

    def __init__(self, archive: Archive, last: Commit, limits: SuspectLimits, first: int) -> None:
        self._restore = partial(restore_suspects, archive, last, limits)
        self._log = archive.select(archive.since(last, first), "suspects")
        self._suspects: Suspects | None = None
        self._window = first

    def before(self, context: WindowContext) -> Suspects:
        """The graph that the window's payments found. Windows must be asked for in their order."""
        window, closed = context.window.index, context.window.index - context.gap
        if self._suspects is None:
            self._suspects = self._restore(closed, window)
        else:
            start, stop = columns.array(self._log, "changed_in").searchsorted(
                [self._window, window]
            )
            self._suspects = self._suspects.with_log(self._log[start:stop]).at(closed)
        self._window = window
        return self._suspects


def archived_payments(
    archive: Archive, last: Commit, first_window: int, where: pc.Expression
) -> ScoredPayments:
    """The scored payments that `where` selects, from a window on and up to a commit."""
    commits = archive.since(last, first_window)

    def could_alert(sequence: int) -> bool:
        commit = archive.commit(sequence)
        return bool(commit and commit.scoring and commit.scoring.alerts)

    live = bisect_left(commits, True, key=could_alert)  # a backfill comes before all else
    backfilled, rows = (
        archive.select(part, "scores", where, RECALLED.names)
        for part in (commits[:live], commits[live:])
    )
    is_theirs = pc.field("id").isin(rows["id"].combine_chunks())
    hits = archive.select(commits, "rule_hits", is_theirs, ["id", "rules"])
    settled = [
        backfilled["id"],
        rows.filter(pc.field("window") < last.published_from)["id"],
        archive.select(commits, "alerts", is_theirs, ["id"])["id"],
        hits["id"].filter(pc.greater(pc.list_value_length(hits["rules"]), pa.scalar(0))),
    ]
    ids = pa.chunked_array([chunk for each in settled for chunk in each.chunks], pa.string())
    return ScoredPayments(pa.concat_tables([backfilled, rows]), ids)
