"""The part of `verify` that concerns the suspect graph: its log, revisions and accounts' scores."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...streams.records import columns
from ..archive import Archive, Commit
from ..checkpoints import restore_suspects
from ..config import SuspectLimits
from ..engine import SUSPECTS, Admitted, Suspects, changed_accounts
from ..state import WindowContext, hash_ids, number
from ..suspects import is_worth_publishing


class MismatchError(Exception):
    """Raised with the cause for which a window differs from its archived rows."""


@dataclass(frozen=True)
class _Logged(Suspects):
    """Suspects that admit what the log says, since another machine may round a first score to the
    other side of a limit.

    Attributes:
        own: The log's rows of the window's own payments.
        scores_stand: Whether the logged scores are taken too, and not only the first scores.
    """

    own: pa.Table = field(default_factory=SUSPECTS.empty_table)
    scores_stand: bool = False
    tolerance: float = 0

    def admit(
        self, context: WindowContext, first: NDArray[np.float64], held: NDArray[np.bool_]
    ) -> Admitted:
        found = pc.index_in(context.window.edges["id"], self.own["id"].combine_chunks())
        rows, logged = np.flatnonzero(found.is_valid()), self.own.take(found.drop_null())
        archived = columns.array(logged, "first_score")
        if np.abs(archived - first[rows]).max(initial=0) > self.tolerance:
            raise MismatchError("Its suspects' first scores differ.")
        return Admitted(
            rows, archived, columns.array(logged, "score") if self.scores_stand else archived
        )


class SuspectLog:
    """Follows one shard's suspect graph through its log, a window at a time.

    Attributes:
        is_whole: Whether the graph was whole at the window last begun. Retention may have removed
            some of the log, and a second stage then cannot be repeated.
    """

    def __init__(self, archive: Archive, last: Commit) -> None:
        self._archive, self._last, self.is_whole = archive, last, True
        self._suspects: Suspects | None = None

    def begin(
        self, context: WindowContext, limits: SuspectLimits | None, log: pa.Table, tolerance: float
    ) -> Suspects | None:
        """The suspects by which to score a window, given the rows that its close logged."""
        window, base = context.window.index, self._last.base
        closed = window - context.gap
        if not limits:
            self._suspects, self.is_whole = None, True
            return None
        if not self._suspects or self._suspects.graph.limits != limits:  # as after a restart
            self._suspects = restore_suspects(self._archive, self._last, limits, closed, window)
        self.is_whole = not base or base.first_open <= closed - limits.memory
        added = log.filter(pc.field("added_in") == window)
        recalled = added.filter(pc.field("window") < window)
        joined = self._suspects.joined_by(recalled.take(number(hash_ids(recalled["id"]))[0]))
        own = added.filter(pc.field("window") == window)
        return _Logged(joined.graph, joined.names, own, not self.is_whole, tolerance)

    def end(self, log: pa.Table, context: WindowContext | None, accounts: pa.Table) -> None:
        """Take in a window's log. Given the context that began it, check its `accounts`."""
        if not (before := self._suspects):
            return
        after = before.with_log(log) if len(log) else before
        self._suspects = after = after.at(context.window.index) if context else after
        if not (context and self.is_whole):
            return
        ours = changed_accounts(before, after, context, shard=0, model="")
        sides = (each.select(["id", "score", "alert"]).sort_by("id") for each in (ours, accounts))
        if next(sides) != next(sides):
            raise MismatchError("Its accounts' scores are not those of its suspects.")


def compare_revisions(ours: pa.Table, archived: pa.Table, tolerance: float) -> None:
    """A revision may be on one side alone only if rounding could have decided that."""
    sides = [
        {(row["id"], row["window"]): row for row in each.to_pylist()} for each in (ours, archived)
    ]
    for key, row in (sides[0] | sides[1]).items():
        is_borderline = abs(row["score"] - row["threshold"]) <= tolerance
        if key in sides[0] and key in sides[1]:
            own = sides[0][key]
            is_wrong = abs(own["score"] - row["score"]) > tolerance
            is_wrong |= own["previous"] != row["previous"]
            is_wrong |= own["alert"] != row["alert"] and not is_borderline
        else:
            is_wrong = row["alert"] and not is_borderline
            is_wrong |= is_worth_publishing(row["score"], row["previous"], slack=0.01)
        if is_wrong:
            raise MismatchError(f"Its revisions differ. The first is that of {key[0]!r}.")
