"""A model's input: one window's graph as arrays, with or without labels, and its labels' counts."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .settings import Task

UNLABELLED = -1

# A table of features, [rows, features], where a row is an edge or a node.
Rows = NDArray[np.float32]
# Arrays and numbers by name, as a `DiskDataset` stores them.
Arrays = dict[str, Any]


@dataclass(frozen=True, slots=True)
class GraphSnapshot:
    """One window's directed multigraph, of N nodes and E edges. A missing feature is NaN.

    Attributes:
        x: [N, node features].
        edge_index: [2, E]. Each edge's source and target, as rows of `x`.
        edge_attr: [E, edge features].
        gap: The number of windows since the last one that held anything.
        context_slot: [C], ascending. For each remembered edge of a node, `2·node + direction`,
            where the direction is 0 if the node paid and 1 if it was paid.
        context_attr: [C, context features]. Those of the edge, and of the account at its far end.
        walks: [E, signals, lengths]. `Âᵏ[u, v]` for an edge's ends and k = 1, 2, …, where each
            signal's `Â` is a normalised adjacency of the remembered graph.

    A feature set with no graph memory leaves the last three empty.
    """

    x: NDArray[np.float32]
    edge_index: NDArray[np.int64]
    edge_attr: NDArray[np.float32]
    gap: int = 1
    context_slot: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    context_attr: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 0), np.float32))
    walks: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 0, 0), np.float32))

    def rows(self, task: Task, which: NDArray[np.int64] | slice = slice(None)) -> Rows:
        """A table of the chosen nodes or edges. An edge's row is source ‖ target ‖ own features."""
        if task == "node":
            return self.x[which]
        src, dst = self.edge_index[:, which]
        return np.hstack([self.x[src], self.x[dst], self.edge_attr[which]])


def fields_of(record: Any) -> Arrays:
    """A dataclass's fields, which unlike those of `asdict` are not copied."""
    return {each.name: getattr(record, each.name) for each in fields(record)}


class _WithSnapshot:
    """The base of a dataclass whose first field is a `snapshot`."""

    __slots__ = ()

    def arrays(self) -> Arrays:
        own = fields_of(self)
        return fields_of(own.pop("snapshot")) | own

    @classmethod
    def of_arrays(cls, arrays: Arrays) -> Self:
        kind: Any = cls
        snapshot = GraphSnapshot(*(arrays.pop(each.name) for each in fields(GraphSnapshot)))
        return kind(snapshot, **arrays)


@dataclass(frozen=True, slots=True)
class Example(_WithSnapshot):
    """One window with its labels, to train or test a classifier on; or one part of a large window.

    Attributes:
        y: [rows]. The class of each edge or each node, or `UNLABELLED`.
        shard: The shard whose graph this is. Each shard's windows evolve a state of their own.
        withheld: [rows]. The unlabelled rows that must stay so, whatever is presumed of the rest:
            those of an immature window, or of an account that is held out or known to be illicit.
        cleared: [rows]. The accounts whose features say that they were found licit before.
        amounts: [rows]. The money at stake on each edge.
        repeated: [rows]. The nodes that an earlier part of the window has scored.
        ends_window: Whether this is the window's last part. Every part starts from the same state,
            and the state after the last one is kept.
    """

    snapshot: GraphSnapshot
    y: NDArray[np.int8]
    shard: int = 0
    withheld: NDArray[np.bool_] | None = None
    cleared: NDArray[np.bool_] | None = None
    amounts: NDArray[np.float64] | None = None
    repeated: NDArray[np.bool_] | None = None
    ends_window: bool = True

    @property
    def scored(self) -> NDArray[np.bool_] | slice:
        """Selects the rows whose scores count, which are those that are not `repeated`."""
        return slice(None) if self.repeated is None else ~self.repeated

    @property
    def at_stake(self) -> NDArray[np.float64]:
        """[rows]. The `amounts`, or zeros."""
        return np.zeros(len(self.y)) if self.amounts is None else self.amounts

    @property
    def missing(self) -> NDArray[np.bool_]:
        """[rows]. The rows that nobody has labelled."""
        unlabelled = self.y == UNLABELLED
        return unlabelled if self.withheld is None else unlabelled & ~self.withheld


@dataclass(frozen=True, slots=True)
class LinkExample(_WithSnapshot):
    """One window for link prediction: all N nodes seen so far, and the next window's links.

    Pairs are undirected, and each is listed once.

    Attributes:
        pairs: [2, P]. The pairs that have been in contact.
        pair_attr: [P, pair features].
        links: [2, L]. The pairs to predict. Nodes not yet seen are numbered from N on.
        all_nodes: The number of nodes in the whole dataset. Only the metrics may read it.
        shard: The shard whose graph this is.
        ends_window: Always true, as link prediction takes a window whole.
    """

    snapshot: GraphSnapshot
    pairs: NDArray[np.int64]
    pair_attr: NDArray[np.float32]
    links: NDArray[np.int64]
    all_nodes: int
    shard: int = 0
    ends_window: bool = True


# Analysts cannot clear this share of all rows, so more licit labels have some other source.
_FEW_LICIT = 0.1


@dataclass(frozen=True, slots=True)
class LabelCounts:
    """How many rows have a label of each class, and how many nobody has labelled."""

    by_class: NDArray[np.int64] = field(default_factory=lambda: np.zeros(2, np.int64))
    missing: int = 0

    @classmethod
    def of(cls, examples: Iterable[Example], classes: int = 2) -> "LabelCounts":
        parts = (cls.among(each.y, int(each.missing.sum()), classes) for each in examples)
        return sum(parts, cls(np.zeros(classes, np.int64)))

    @classmethod
    def among(cls, labels: NDArray[np.int8], missing: int, classes: int = 2) -> "LabelCounts":
        """Count some rows' labels, passing over any that are UNLABELLED."""
        return cls(np.bincount(labels[labels != UNLABELLED], minlength=classes), missing)

    def __add__(self, other: "LabelCounts") -> "LabelCounts":
        return LabelCounts(self.by_class + other.by_class, self.missing + other.missing)

    @property
    def labelled(self) -> int:
        return int(self.by_class.sum())

    @property
    def labelled_share(self) -> float:
        return self.labelled / max(self.labelled + self.missing, 1)

    @property
    def base_rate(self) -> float:
        """The illicit share of the labels."""
        return int(self.by_class[1]) / max(self.labelled, 1)

    @property
    def is_sparse(self) -> bool:
        """Whether most rows have no label."""
        return self.missing > self.labelled

    @property
    def has_few_licit(self) -> bool:
        """Whether most rows have no label, and few are known to be licit."""
        licit_share = int(self.by_class[0]) / max(self.labelled + self.missing, 1)
        return self.is_sparse and licit_share < _FEW_LICIT
