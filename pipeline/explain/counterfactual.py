"""One scored edge or node, which can be scored again with some of the evidence taken away."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from ...models.core.snapshot import GraphSnapshot, Rows
from ...models.core.state import State
from ...models.scorers.detector import Detector
from ..archive.account_activity import Transaction
from ..features.factors import Factor
from ..features.featuriser import Featuriser
from ..scoring.history import ACCOUNT_COUNTERS, PAIR_COUNTERS, WindowContext
from ..state.parts import subgraph
from ..state.record_table import copy_of

_HOPS = 3


@dataclass(frozen=True)
class Counterfactual:
    """`subject` is an edge or a node of `context`, which was scored from the incoming `state`."""

    featuriser: Featuriser
    detector: Detector
    state: State
    last_scored: int | None
    context: WindowContext
    subject: int

    @cached_property
    def snapshot(self) -> GraphSnapshot:
        return self.featuriser.snapshot(self.context, self.last_scored)

    @property
    def row(self) -> Rows:
        return self.snapshot.rows(self.featuriser.task, np.array([self.subject]))[0]

    @property
    def ends(self) -> list[int]:
        """The nodes whose features are in `row`."""
        graph, n = self.context.graph, self.subject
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
        graph, hops = self.context.graph, np.full(len(self.context.graph.keys), _HOPS)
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

    def narrowed(self, edges: int) -> "Counterfactual":
        """With no more than so many of the nearest edges, which scores much the same for less."""
        if len(self.context.graph.src) <= edges and len(self.context.graph.keys) <= 2 * edges:
            return self
        return self._among(np.sort(self.nearest_edges()[0][:edges]), described=False)

    def _made_typical(self, factors: Sequence[Factor]) -> GraphSnapshot:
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

    def _without(self, transactions: Sequence[Transaction]) -> "Counterfactual":
        context = self.context
        earlier = [each for each in transactions if each.window < context.window.index]
        case = replace(self, context=self._forget(earlier)) if earlier else self
        if ids := [each.id for each in transactions if each.window == context.window.index]:
            gone = np.isin(self._edge_ids, ids)
            case = case._among(np.flatnonzero(~gone), described=True)
        return case

    @cached_property
    def _edge_ids(self) -> NDArray[np.object_]:
        return self.context.window.edges["id"].to_numpy()

    def _among(self, edges: NDArray[np.int64], *, described: bool) -> "Counterfactual":
        graph = self.context.graph
        nodes = np.concatenate([self.ends, graph.described[: None if described else 0]])
        context = subgraph(self.context, edges, graph.keys[nodes])
        if self.featuriser.task == "edge":
            return replace(self, context=context, subject=int(np.searchsorted(edges, self.subject)))
        return replace(self, context=context, subject=int(context.graph.described[0]))

    def _forget(self, transactions: Sequence[Transaction]) -> WindowContext:
        """Take them out of history's counts. When their accounts were last active stays."""
        context, graph = self.context, self.context.graph
        half_lives = np.array(self.featuriser.rules.half_lives)
        accounts, pairs, reverse = map(
            copy_of, (context.accounts, context.pairs, context.reverse_pairs)
        )
        for each in transactions:
            weight = np.exp2((each.window - context.window.index) / half_lives)[:, None]
            added = {"count": 1, "amount": abs(each.amount or 0)}
            added |= {"illicit": each.label == 1, "licit": each.label == 0}
            src, dst = (graph.keys == xxh3_64_intdigest(id.encode()) for id in (each.src, each.dst))
            for side, node in (("out_", src), ("in_", dst)):
                tallies = [added.get(name.removeprefix(side), 0) for name in ACCOUNT_COUNTERS]
                # An account that has been evicted since then starts from nothing.
                accounts["sums"][node & (accounts["first_window"] <= each.window)] -= (
                    weight * tallies
                )
            for records, (first, second) in ((pairs, (src, dst)), (reverse, (dst, src))):
                own = first[graph.pair_src] & second[graph.pair_dst]
                records["sums"][own] -= weight[-1:] * [added[name] for name in PAIR_COUNTERS]
        for records in (accounts, pairs, reverse):
            records["sums"] = records["sums"].clip(min=0)
        return replace(context, accounts=accounts, pairs=pairs, reverse_pairs=reverse)
