"""One scored edge or node, which can be scored again with some of the evidence taken away."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from ...models.deft.layer import State
from ...models.detector import Detector
from ...models.snapshot import Rows, Snapshot
from ..archive.dealings import Transaction
from ..features.featuriser import Featuriser
from ..history.history import ACCOUNT_TALLIES, PAIR_TALLIES, Observation
from ..history.parts import subgraph
from ..history.table import copy_of
from .factors import Factor

_HOPS = 3


@dataclass(frozen=True)
class Case:
    """`subject` is an edge or a node of `seen`, which was scored from the incoming `state`."""

    featuriser: Featuriser
    detector: Detector
    state: State
    last_scored: int | None
    seen: Observation
    subject: int

    @cached_property
    def snapshot(self) -> Snapshot:
        return self.featuriser.snapshot(self.seen, self.last_scored)

    @property
    def row(self) -> Rows:
        return self.snapshot.rows(self.featuriser.task, np.array([self.subject]))[0]

    @property
    def ends(self) -> list[int]:
        """The nodes whose features are in `row`."""
        graph, n = self.seen.graph, self.subject
        return [graph.src[n], graph.dst[n]] if self.featuriser.task == "edge" else [n]

    def logit(
        self, factors: Sequence[Factor] = (), transactions: Sequence[Transaction] = ()
    ) -> float:
        """With the `factors` as they typically are, and as if the `transactions` had not been."""
        if transactions:
            return self._without(transactions).logit(factors)
        logits, _ = self.detector.scorer.logits(self._made_typical(factors), self.state)
        return float(logits[self.subject])

    def probability(self, logit: float) -> float:
        return float(self.detector.point.probabilities(np.array([logit]))[0])

    def nearest_edges(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The window's edges, by their hops from the subject and then by time; and those hops."""
        graph, hops = self.seen.graph, np.full(len(self.seen.graph.keys), _HOPS)
        hops[self.ends] = 0
        for hop in range(1, _HOPS):
            for near, far in ((graph.src, graph.dst), (graph.dst, graph.src)):
                np.minimum.at(hops, far[hops[near] == hop - 1], hop)
        by_edge, apart = np.minimum(hops[graph.src], hops[graph.dst]), -graph.time
        if self.featuriser.task == "edge":
            apart = np.abs(graph.time - graph.time[self.subject])
            apart[self.subject] = -1
        order = np.lexsort([apart, by_edge])
        return order, by_edge[order]

    def narrowed(self, edges: int) -> "Case":
        """With no more than so many of the nearest edges, which scores much the same for less."""
        if len(self.seen.graph.src) <= edges and len(self.seen.graph.keys) <= 2 * edges:
            return self
        return self._among(np.sort(self.nearest_edges()[0][:edges]), described=False)

    def _made_typical(self, factors: Sequence[Factor]) -> Snapshot:
        snapshot, columns = self.snapshot, [n for each in factors for n in each.columns.values()]
        if not columns:
            return snapshot
        x, edge_attr, width = snapshot.x.copy(), snapshot.edge_attr.copy(), snapshot.x.shape[1]
        for n in columns:
            if (end := n // width) < len(self.ends):
                x[self.ends[end], n % width] = self.detector.typical[n]
            else:
                edge_attr[self.subject, n - 2 * width] = self.detector.typical[n]
        return replace(snapshot, x=x, edge_attr=edge_attr)

    def _without(self, transactions: Sequence[Transaction]) -> "Case":
        seen = self.seen
        earlier = [each for each in transactions if each.window < seen.window.index]
        case = replace(self, seen=self._forget(earlier)) if earlier else self
        if ids := [each.id for each in transactions if each.window == seen.window.index]:
            gone = np.isin(self._edge_ids, ids)
            case = case._among(np.flatnonzero(~gone), described=True)
        return case

    @cached_property
    def _edge_ids(self) -> NDArray[np.object_]:
        return self.seen.window.edges["id"].to_numpy()

    def _among(self, edges: NDArray[np.int64], *, described: bool) -> "Case":
        graph = self.seen.graph
        nodes = np.concatenate([self.ends, graph.described[: None if described else 0]])
        seen = subgraph(self.seen, edges, graph.keys[nodes])
        if self.featuriser.task == "edge":
            return replace(self, seen=seen, subject=int(np.searchsorted(edges, self.subject)))
        return replace(self, seen=seen, subject=int(seen.graph.described[0]))

    def _forget(self, transactions: Sequence[Transaction]) -> Observation:
        """Take them out of history's counts. When their accounts were last active stays."""
        seen, graph = self.seen, self.seen.graph
        half_lives = np.array(self.featuriser.rules.half_lives)
        accounts, pairs, reverse = map(copy_of, (seen.accounts, seen.pairs, seen.reverse_pairs))
        for each in transactions:
            weight = np.exp2((each.window - seen.window.index) / half_lives)[:, None]
            added = {"count": 1, "amount": abs(each.amount or 0)}
            added |= {"illicit": each.label == 1, "licit": each.label == 0}
            src, dst = (graph.keys == xxh3_64_intdigest(id.encode()) for id in (each.src, each.dst))
            for side, node in (("out_", src), ("in_", dst)):
                tallies = [added.get(name.removeprefix(side), 0) for name in ACCOUNT_TALLIES]
                # An account that has been evicted since then starts from nothing.
                accounts["sums"][node & (accounts["first_window"] <= each.window)] -= (
                    weight * tallies
                )
            for records, (first, second) in ((pairs, (src, dst)), (reverse, (dst, src))):
                own = first[graph.pair_src] & second[graph.pair_dst]
                records["sums"][own] -= weight[-1:] * [added[name] for name in PAIR_TALLIES]
        for records in (accounts, pairs, reverse):
            records["sums"] = records["sums"].clip(min=0)
        return replace(seen, accounts=accounts, pairs=pairs, reverse_pairs=reverse)
