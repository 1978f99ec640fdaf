"""The suspect graph as the engine holds it: with its payments' ids, and as rows of its log.

The table `suspects` logs each suspect as it comes, and again whenever it changes. That log alone
restores the graph.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.core import UNLABELLED, Rows
from ...streams.records import PAYMENT_DETAILS, columns
from ...streams.windowing import NEVER
from ..config import SuspectLimits
from ..state import Positions, Records, WindowContext, combine, hash_ids, magnitudes, number
from ..suspects import ENDS, SUSPECT, Risks, SuspectGraph, Suspicion
from .tables import SUSPECTS

_NAMES = pa.schema(map(SUSPECTS.field, ["id", "src", "dst", "amount", "late", *PAYMENT_DETAILS]))
_AS_THEY_ARE = ("time", "window", "added_in", "score", "may_alert")
_AS_THEY_ARE += tuple(f"{end}_counterparties" for end in ENDS)
# The fields that the log has as null where they have these values.
_IF_NULL = dict.fromkeys(("label", "src_label", "dst_label"), UNLABELLED) | {"labelled_in": NEVER}
_MOST_CHUNKS = 32  # of a column of names


class Admitted(NamedTuple):
    """Those of a window's payments that become suspects, with their first scores and scores."""

    rows: Positions
    first: NDArray[np.float64]
    scores: NDArray[np.float64]


@dataclass(frozen=True)
class Suspects:
    """A suspect graph, and the `names` that its records hold only as hashes."""

    graph: SuspectGraph
    names: pa.Table = field(default_factory=_NAMES.empty_table)

    @classmethod
    def empty(cls, limits: SuspectLimits) -> Self:
        return cls(SuspectGraph(limits))

    @cached_property
    def risks(self) -> Risks:
        return Risks.of(self.graph)

    def found_by(self, context: WindowContext, day: int) -> Rows:
        """The `Suspicion` that each payment of a later window found as it arrived."""
        graph = context.graph
        ends = graph.keys[graph.src], graph.keys[graph.dst]
        return Suspicion(self.graph, day).found_by(*ends, graph.time, graph.amount)

    def admit(
        self, context: WindowContext, first: NDArray[np.float64], held: NDArray[np.bool_]
    ) -> Admitted:
        """Choose a window's suspects, as `SuspectGraph.choose` does."""
        rows = self.graph.choose(context.window.index, first, held)
        return Admitted(rows, first[rows], first[rows])

    def at(self, window: int) -> Self:
        """These suspects without those that expire as a window with payments closes."""
        return self.followed_by(self.graph.at(window), self.names[:0])

    def joined_by(self, log: pa.Table) -> Self:
        """These suspects and some more, which are given as rows of the log."""
        return self.followed_by(self.graph.joined_by(_records(log)), log) if len(log) else self

    def with_log(self, log: pa.Table) -> Self:
        """The graph after some later rows of its log."""
        records = np.concatenate([self.graph.records, _records(log)], dtype=SUSPECT)
        identity = (records[name].copy() for name in ("key", "window", "added_in"))
        firsts, suspect = number(combine(*identity))
        latest = np.zeros(len(firsts), np.int64)
        np.maximum.at(latest, suspect, np.arange(len(suspect)))
        # Retention may have removed a suspect's first row, and so its place in the graph.
        is_placed = np.append(
            np.ones(len(self.graph), bool), pc.equal(log["added_in"], log["changed_in"])
        )
        latest = latest[is_placed[firsts]][-self.graph.limits.most :]
        names = pa.concat_tables([self.names, log.select(_NAMES.names)]).take(latest)
        return replace(self, graph=replace(self.graph, records=records.take(latest)), names=names)

    def followed_by(self, graph: SuspectGraph, new: pa.Table) -> Self:
        """These suspects as a later graph has them, to which some edges have been added."""
        names = pa.concat_tables([self.names, new.select(_NAMES.names).cast(_NAMES)])
        names = names.slice(len(names) - len(graph))
        if names["id"].num_chunks > _MOST_CHUNKS:
            names = names.combine_chunks()
        return replace(self, graph=graph, names=names)

    def rows(self, suspects: Positions, shard: int) -> pa.Table:
        """Some suspects as rows of the log."""
        records = self.graph.records.take(suspects)
        return as_log(records, self.names.take(suspects), shard, self.graph.window)


def as_log(records: Records, names: pa.Table, shard: int, changed_in: int) -> pa.Table:
    """`SUSPECT` records as rows of the log, given their payments as rows of any table."""
    rows: dict[str, Any] = {name: names[name] for name in _NAMES.names}
    rows |= {name: records[name] for name in _AS_THEY_ARE}
    rows |= {k: pa.array(records[k], mask=records[k] == none) for k, none in _IF_NULL.items()}
    rows["first_score"] = records["first"]
    rows["shard"], rows["changed_in"] = (np.full(len(records), n) for n in (shard, changed_in))
    return pa.table(rows, SUSPECTS)


def _records(log: pa.Table) -> Records:
    records = np.zeros(len(log), SUSPECT)
    for own, name in (("key", "id"), ("src", "src"), ("dst", "dst")):
        records[own] = hash_ids(log[name])
    for name in _AS_THEY_ARE:
        records[name] = columns.array(log, name)
    for name, none in _IF_NULL.items():
        records[name] = log[name].fill_null(pa.scalar(none, log[name].type)).to_numpy()
    records["amount"] = magnitudes(columns.array(log, "amount"))
    records["first"] = columns.array(log, "first_score")
    return records
