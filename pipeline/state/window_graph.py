"""A window's edges as arrays over its own nodes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...streams.records import REVERSED, UNSTATED
from .keys import Keys, combine
from .label_changes import LabelEvents
from .numbering import find, number, rank
from .updates import Updates, moved


@dataclass(frozen=True, slots=True)
class Selection:
    """The position in a whole graph of each node, edge and pair of a subgraph."""

    nodes: NDArray[np.int64]
    edges: NDArray[np.int64]
    pairs: NDArray[np.int64]


@dataclass(frozen=True)
class WindowGraph:
    """A directed multigraph: N nodes, E edges, and the P ordered pairs of nodes that they join.

    Nodes are in the order of their keys, and edges in the order of time.
    """

    keys: Keys  # [N]: the hash of each node's id
    described: NDArray[np.int64]  # the node of each node record
    src: NDArray[np.int64]  # [E]
    dst: NDArray[np.int64]  # [E]
    pair: NDArray[np.int64]  # [E]
    time: NDArray[np.int64]  # [E]
    amount: NDArray[np.float64]  # [E], NaN where there is none
    pair_src: NDArray[np.int64]  # [P]
    pair_dst: NDArray[np.int64]  # [P]
    reverse: NDArray[np.int64]  # [P]: the pair in the other direction, or −1
    status: NDArray[np.int8]  # [E]: the code of the status with which each edge came
    labels: LabelEvents = field(default_factory=LabelEvents)
    updates: Updates = field(default_factory=Updates)

    @classmethod
    def of(
        cls,
        *,
        src_keys: Keys,
        dst_keys: Keys,
        time: NDArray[np.int64],
        amount: NDArray[np.float64],
        described_keys: Keys,
        status: NDArray[np.int8] | None = None,
    ) -> "WindowGraph":
        """Number the nodes and the pairs of some edges. `described_keys` are of node records."""
        keys, node = rank(np.concatenate([src_keys, dst_keys, described_keys]))
        src, dst, described = np.split(node, [len(time), 2 * len(time)])
        codes = src * len(keys) + dst
        first, pair = number(codes)
        pair_src, pair_dst = src[first], dst[first]
        reverse = find(codes[first], pair_dst * len(keys) + pair_src)
        status = np.full(len(time), UNSTATED, np.int8) if status is None else status
        return cls(
            keys, described, src, dst, pair, time, amount, pair_src, pair_dst, reverse, status
        )

    def subgraph(
        self, edges: NDArray[np.int64], nodes: NDArray[np.int64]
    ) -> tuple["WindowGraph", Selection]:
        """The graph of some `edges` and their ends, with further `nodes` as its `described`."""
        graph = WindowGraph.of(
            src_keys=self.keys[self.src[edges]],
            dst_keys=self.keys[self.dst[edges]],
            time=self.time[edges],
            amount=self.amount[edges],
            described_keys=self.keys[nodes],
            status=self.status[edges],
        )
        pairs = np.empty(len(graph.pair_src), np.int64)
        pairs[graph.pair] = self.pair[edges]
        graph = replace(graph, labels=self.labels.among(edges), updates=self.updates.among(edges))
        return graph, Selection(np.searchsorted(self.keys, graph.keys), edges, pairs)

    def with_labels_from(self, window: int) -> "WindowGraph":
        """The graph without the labels and the updates of edges from before `window`."""
        labels = self.labels.filter(self.labels.on_edges["window"] >= window)
        updates = self.updates.filter(self.updates.records["window"] >= window)
        return replace(self, labels=labels, updates=updates)

    def places_of(self, labels: NDArray[Any]) -> NDArray[np.int64]:
        """For each of some `EDGE_LABEL_EVENT`s or `UPDATE`s, the first edge for which it counts.

        A label counts for the payments that are dated after it, and that follow its own.
        """
        dated_after = np.searchsorted(self.time, labels["known_at"], side="right")
        return np.maximum(dated_after, labels["edge"] + 1)

    @cached_property
    def magnitude(self) -> NDArray[np.float64]:
        return magnitudes(self.amount)

    @cached_property
    def status_at_close(self) -> NDArray[np.int8]:
        """`status`, as far as a window's own features may read it.

        An export with one row for each payment calls it reversed weeks before anybody knew that.
        """
        return np.where(
            (self.status == REVERSED) & ~(self.amount < 0), np.int8(UNSTATED), self.status
        )

    @cached_property
    def moved(self) -> NDArray[np.float64]:
        """The money that each edge has moved by the window's close, without its sign."""
        money = moved(self.status_at_close, self.amount)
        if len(self.updates):
            own = self.updates.of_own_edges().records
            money[own["edge"]] = own["after"]
        return money

    def pair_keys(self, *, reverse: bool = False) -> Keys:
        """The key under which history stores each pair, or its opposite direction."""
        src, dst = self.keys[self.pair_src], self.keys[self.pair_dst]
        return combine(dst, src) if reverse else combine(src, dst)

    def total(self, node: NDArray[np.int64], weights: NDArray[Any] | None = None) -> NDArray[Any]:
        """For each of the N nodes, the sum of the `weights` (or the count) where `node` is it."""
        return np.bincount(node, weights, minlength=len(self.keys))


def magnitudes(amounts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each amount without its sign, or 0 where there is none."""
    return np.fmax(np.abs(amounts), 0)


def interleaved(
    edges: int, places: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The positions in one timeline of so many edges, and of events that precede their `places`."""
    order, others = np.argsort(places, kind="stable"), np.empty_like(places)
    others[order] = places[order] + np.arange(len(order))
    return np.delete(np.arange(edges + len(others)), others), others
