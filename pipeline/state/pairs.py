"""The state component for ordered pairs of accounts: how often one has paid the other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...streams.windowing import NEVER, Window
from .component import StateComponent, Transaction
from .decayed_counters import DecayedCounters
from .keys import combine, hash_id
from .label_changes import LabelChanges
from .record_table import Records, copy_of
from .window_graph import Selection, WindowGraph

PAIR_COUNTERS = ("count", "illicit", "licit")


@dataclass(frozen=True, slots=True)
class PairView:
    """For each pair of a window's graph, its own record and that of the opposite direction."""

    forward: Records
    reverse: Records
    half_life: float

    def select(self, part: Selection) -> Self:
        forward, reverse = self.forward.take(part.pairs), self.reverse.take(part.pairs)
        return replace(self, forward=forward, reverse=reverse)

    def without(self, earlier: Sequence[Transaction], graph: WindowGraph, window: int) -> Self:
        """Only the counters are taken back, not the times of the pairs' last payments."""
        forward, reverse = copy_of(self.forward), copy_of(self.reverse)
        payers, payees = graph.keys[graph.pair_src], graph.keys[graph.pair_dst]
        for edge in earlier:
            weight = np.exp2((edge.window - window) / self.half_life)
            added = weight * np.array([1, edge.label == 1, edge.label == 0])
            src, dst = hash_id(edge.src), hash_id(edge.dst)
            forward["sums"][(payers == src) & (payees == dst)] -= added
            reverse["sums"][(payers == dst) & (payees == src)] -= added
        for records in (forward, reverse):
            records["sums"] = records["sums"].clip(min=0)
        return replace(self, forward=forward, reverse=reverse)


class PairState(StateComponent[PairView]):
    """The `PAIR_COUNTERS` at the longest half-life, and the time of the `last` payment."""

    name = "pairs"
    store: DecayedCounters

    def new_store(self) -> DecayedCounters:
        half_lives, lifetime = [max(self.config.half_lives)], self.config.evict_after
        return DecayedCounters(PAIR_COUNTERS, half_lives, lifetime, last=np.int64(NEVER))

    def apply_labels(self, changes: LabelChanges) -> None:
        edges = changes.records
        pairs = combine(edges["src"], edges["dst"])
        self.store.amend(pairs, edges["seen"], changes.count_changes())

    def read(self, window: Window, graph: WindowGraph) -> PairView:
        return PairView(
            forward=self.store.as_of(graph.pair_keys(), window.index),
            reverse=self.store.as_of(graph.pair_keys(reverse=True), window.index),
            half_life=max(self.config.half_lives),
        )

    def update(self, window: Window, graph: WindowGraph, view: PairView) -> None:
        records = copy_of(view.forward)
        self.store.add(records, "count", np.bincount(graph.pair))
        np.maximum.at(records["last"], graph.pair, graph.time)
        self.store.put(records)
