"""One window as a model sees it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .settings import Task

UNLABELLED = -1

Rows = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class GraphSnapshot:
    """A directed multigraph of N nodes and E edges. A missing feature is NaN."""

    x: NDArray[np.float32]  # [N, node features]
    edge_index: NDArray[np.int64]  # [2, E]
    edge_attr: NDArray[np.float32]  # [E, edge features]
    gap: int = 1  # windows since the last one that held anything

    def rows(self, task: Task, which: NDArray[np.int64] | slice = slice(None)) -> Rows:
        """The features of some nodes; or of some edges' sources, then targets, then their own."""
        if task == "node":
            return self.x[which]
        src, dst = self.edge_index[:, which]
        return np.hstack([self.x[src], self.x[dst], self.edge_attr[which]])


@dataclass(frozen=True, slots=True)
class Example:
    """One window with its labels, to train or test a classifier on.

    Attributes:
        y: [rows]. The class of each edge or each node, or `UNLABELLED`.
        shard: The shard whose graph this is. Each shard's windows evolve a state of their own.
        withheld: [rows]. The unlabelled rows that must stay so, whatever is presumed of the rest:
            those of an immature window, or of an account that is held out or already known.
    """

    snapshot: GraphSnapshot
    y: NDArray[np.int8]
    shard: int = 0
    withheld: NDArray[np.bool_] | None = None

    @property
    def missing(self) -> NDArray[np.bool_]:
        """[rows]. The rows that nobody has labelled."""
        unlabelled = self.y == UNLABELLED
        return unlabelled if self.withheld is None else unlabelled & ~self.withheld


@dataclass(frozen=True, slots=True)
class LinkExample:
    """A snapshot of every node seen so far, and the next window's undirected links.

    Each pair is listed once. In `links`, nodes that are yet to be seen are numbered from N on.
    """

    snapshot: GraphSnapshot
    pairs: NDArray[np.int64]  # [2, P]: those that have been in contact
    pair_attr: NDArray[np.float32]  # [P, pair features]
    links: NDArray[np.int64]  # [2, L]
    all_nodes: int  # in the whole dataset; only the metrics may know
    shard: int = 0
