"""One scored edge or node, which can be scored again with some of the evidence taken away."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...models.core.snapshot import GraphSnapshot, Rows
from ...models.core.state import State
from ...models.scorers.detector import Detector
from ..features.feature_set import FeatureSet
from ..features.glossary import RowFeature
from ..state.component import Transaction
from ..state.window_context import WindowContext

_HOPS = 3


@dataclass(frozen=True)
class Counterfactual:
    """All that one score was computed from, so that it can be computed under other assumptions.

    Attributes:
        feature_set: The model's.
        detector: The model that gave the score.
        state: The model's evolving state before the window.
        context: The window, or the part of it, that held the subject.
        subject: The position of the scored edge or node in `context`.
    """

    feature_set: FeatureSet
    detector: Detector
    state: State
    context: WindowContext
    subject: int

    @cached_property
    def snapshot(self) -> GraphSnapshot:
        return self.feature_set.compute(self.context)

    @property
    def row(self) -> Rows:
        """The subject's features."""
        return self.snapshot.rows(self.context.task, np.array([self.subject]))[0]

    @property
    def ends(self) -> list[int]:
        """The nodes whose features are in `row`."""
        graph, n = self.context.graph, self.subject
        return [graph.src[n], graph.dst[n]] if self.context.task == "edge" else [n]

    def logit(
        self, features: Sequence[RowFeature] = (), transactions: Sequence[Transaction] = ()
    ) -> float:
        """The subject's logit with `features` at their typical values, and no `transactions`."""
        if transactions:
            return self._without(transactions).logit(features)
        logits, _ = self.detector.scorer.logits(self._made_typical(features), self.state)
        return float(logits[self.subject])

    def probability(self, logit: float) -> float:
        return float(self.detector.operating_point.probabilities(np.array([logit]))[0])

    def nearest_edges(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The window's edges, by their hops from the subject and then by time; and those hops."""
        graph = self.context.graph
        hops = np.full(len(graph.keys), _HOPS)
        hops[self.ends] = 0
        for hop in range(1, _HOPS):
            for near, far in ((graph.src, graph.dst), (graph.dst, graph.src)):
                np.minimum.at(hops, far[hops[near] == hop - 1], hop)
        by_edge, apart = np.minimum(hops[graph.src], hops[graph.dst]), -graph.time
        if self.context.task == "edge":
            apart = np.abs(graph.time - graph.time[self.subject])
            apart[self.subject] = -1
        order = np.lexsort([apart, by_edge])
        return order, by_edge[order]

    def narrowed(self, edges: int) -> "Counterfactual":
        """A copy whose graph keeps only the given number of edges, those nearest to the subject.

        The copy gives nearly the same score, and is faster to score.
        """
        if len(self.context.graph.src) <= edges and len(self.context.graph.keys) <= 2 * edges:
            return self
        nearest_first, _ = self.nearest_edges()
        return self._among(np.sort(nearest_first[:edges]), np.empty(0, np.int64))

    def _made_typical(self, features: Sequence[RowFeature]) -> GraphSnapshot:
        snapshot, columns = self.snapshot, [n for each in features for n in each.columns.values()]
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
        """Earlier transactions leave the state's views, and this window's leave its graph."""
        context, altered = self.context, self
        if earlier := [each for each in transactions if each.window < context.window.index]:
            altered = replace(self, context=context.without(earlier))
        if ids := [each.id for each in transactions if each.window == context.window.index]:
            kept = np.flatnonzero(~np.isin(self._edge_ids, ids))
            altered = altered._among(kept, context.graph.described)
        return altered

    @cached_property
    def _edge_ids(self) -> NDArray[np.object_]:
        return self.context.window.edges["id"].to_numpy()

    def _among(self, edges: NDArray[np.int64], nodes: NDArray[np.int64]) -> "Counterfactual":
        """A copy whose graph keeps only `edges`, their ends, and the further `nodes`."""
        graph, part = self.context.graph.subgraph(edges, np.concatenate([self.ends, nodes]))
        positions = part.edges if self.context.task == "edge" else part.nodes
        subject = int(np.searchsorted(positions, self.subject))
        return replace(self, context=self.context.select(graph, part), subject=subject)
