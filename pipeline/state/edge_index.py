"""The index of recent edges by id. It detects repeats, and finds a labelled edge's accounts."""

from copy import copy
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core.snapshot import UNLABELLED
from ...streams.records import columns
from ...streams.windowing.spec import NEVER
from ..config.history import HistoryConfig
from .categories import category_keys
from .keys import Keys, combine, hash_ids
from .label_changes import LABEL_FIELDS, LabelChanges
from .links import NO_LINK, link_keys
from .numbering import number
from .record_table import Records, RecordTable


@dataclass(frozen=True, slots=True)
class DedupResult:
    """A window's edges, sorted into new ones and repeats.

    Attributes:
        edges: The edges whose ids are new.
        records: The index's record of each of those.
        duplicates: How many edges repeated an earlier one exactly.
        conflicts: The edges that reused an id with other content.
    """

    edges: pa.Table
    records: Records
    duplicates: int
    conflicts: pa.Table

    def early_labels(self) -> LabelChanges:
        """The labels of new edges that came before those edges, or in the same window."""
        labelled = self.records["label"] != UNLABELLED
        records = self.records.compress(labelled)
        labels = columns.build(
            "labels",
            kind=pa.repeat("edge", len(records)),
            id=self.edges["id"].filter(labelled),
            label=records["label"],
            known_at=records["known_at"],
        )
        return LabelChanges(labels, records, np.full(len(records), UNLABELLED, np.int8))


class EdgeIndex:
    """One record for each edge id of the last `history.label_horizon`.

    A record has the keys of the edge's `src`, `dst` and `links`, its `time`, a `digest` of its
    content, and its label. A record whose edge has not `arrived` holds a label that is waiting for
    that edge. While an edge has no label, its `known_at` is the earliest date that one may have.
    """

    name = "ledger"  # its file in a snapshot

    def __init__(self, config: HistoryConfig) -> None:
        self._features = config.edge_features
        none = np.uint64(0)
        self.store = RecordTable(
            config.label_horizon,
            digest=none,
            src=none,
            dst=none,
            time=np.int64(NEVER),
            links=np.full(len(self._features.links), NO_LINK, np.uint64),
            arrived=np.False_,
            **LABEL_FIELDS,
        )

    def fork(self) -> "EdgeIndex":
        """A copy to try windows on. It is valid until this index next changes."""
        forked = copy(self)
        forked.store = self.store.fork()
        return forked

    def label_edges(self, changes: LabelChanges, window: int) -> LabelChanges:
        """Store labels on edges, and return those whose edges are in earlier windows."""
        arrived = changes.records["arrived"]
        changes.records["seen"][~arrived] = window
        self.store.put(changes.records)
        return changes.filter(arrived)

    def deduplicate(
        self, edges: pa.Table, window: int, earliest_known_at: NDArray[np.int64] | int
    ) -> DedupResult:
        """Record the edges whose ids are new. The lowest (window, partition, offset) wins an id.

        A label that is dated before an edge's `earliest_known_at` is about an earlier edge with
        that id. The new edge does not take it, whether it is waiting or comes later.
        """
        keys, src, dst = (hash_ids(edges[name]) for name in ("id", "src", "dst"))
        links = link_keys(edges, self._features.links)
        records, digest = self.store.get(keys), self._digest(edges, src, dst, links)
        winner = _winners(edges, keys)
        new = ~records["arrived"] & (winner == np.arange(len(edges)))
        same = digest == np.where(records["arrived"], records["digest"], digest[winner])
        records["digest"], records["src"], records["dst"] = digest, src, dst
        records["time"], records["links"] = columns.array(edges, "time"), links
        records["arrived"], records["seen"] = True, window
        records["label"][records["known_at"] < earliest_known_at] = UNLABELLED
        records["known_at"] = np.maximum(records["known_at"], earliest_known_at)
        conflicts = edges.take(np.flatnonzero(~same))
        if not new.all():
            edges, records = edges.filter(new), records.compress(new)
        self.store.put(records)
        return DedupResult(edges, records, int((same & ~new).sum()), conflicts)

    def _digest(self, edges: pa.Table, src: Keys, dst: Keys, links: Keys) -> Keys:
        numbers = columns.to_matrix(edges, len(self._features.numbers)).astype(np.float64)
        categories = category_keys(edges, len(self._features.categories))
        time, amount = (columns.array(edges, name) for name in ("time", "amount"))
        # NaN has many bit patterns, and no input can be infinite.
        floats = np.nan_to_num(np.vstack([amount, numbers.T]), nan=np.inf)
        return combine(src, dst, time, *floats, *categories.T, *links.T)


def _winners(edges: pa.Table, keys: Keys) -> NDArray[np.int64]:
    """For each edge, the position of the edge with its id and the lowest (partition, offset)."""
    _, group = number(keys)
    shared = np.flatnonzero(np.bincount(group)[group] > 1)
    origin = [columns.array(edges, name)[shared] for name in ("offset", "partition")]
    by_arrival = shared[np.lexsort(origin)]
    first, group = number(keys[by_arrival])
    winner = np.arange(len(keys))
    winner[by_arrival] = by_arrival[first][group]
    return winner
