"""Recent edges by id: what tells a repeat from a new edge, and leads a label to its accounts."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core.snapshot import UNLABELLED
from ...streams.records import columns
from ..config.history import HistoryConfig
from ..labels.precedence import LABEL_FIELDS, LabelChanges, revise
from .categories import category_keys
from .keys import Keys, combine, hash_ids
from .numbering import number
from .record_table import Records, RecordTable


@dataclass(frozen=True, slots=True)
class DedupResult:
    """A window's edges, sorted out. `records` are the ledger's for the new `edges`."""

    edges: pa.Table
    records: Records
    duplicates: int
    conflicts: pa.Table


class EdgeIndex:
    """A record that has not `arrived` is a label that waits for its edge."""

    def __init__(self, rules: HistoryConfig) -> None:
        self._names = rules.edge_features
        none = np.uint64(0)
        self.table = RecordTable(
            rules.label_horizon, digest=none, src=none, dst=none, arrived=np.False_, **LABEL_FIELDS
        )

    def label(self, labels: pa.Table, window: int) -> LabelChanges:
        """Take in edge labels, and return those whose edges are in earlier windows."""
        revision = revise(self.table, labels)
        arrived = revision.records["arrived"]
        revision.records["seen"][~arrived] = window
        self.table.put(revision.records)
        return _select(revision, arrived)

    def admit(self, edges: pa.Table, window: int) -> DedupResult:
        """Record the edges whose ids are new. The lowest (window, partition, offset) wins an id."""
        keys, src, dst = (hash_ids(edges[name]) for name in ("id", "src", "dst"))
        records, digest = self.table.get(keys), self._digest(edges, src, dst)

        winner = _winners(edges, keys)
        new = ~records["arrived"] & (winner == np.arange(len(edges)))
        same = digest == np.where(records["arrived"], records["digest"], digest[winner])

        records["digest"], records["src"], records["dst"] = digest, src, dst
        records["arrived"], records["seen"] = True, window
        conflicts = edges.take(np.flatnonzero(~same))
        if not new.all():
            edges, records = edges.filter(new), records.compress(new)
        self.table.put(records)
        return DedupResult(edges, records, int((same & ~new).sum()), conflicts)

    def _digest(self, edges: pa.Table, src: Keys, dst: Keys) -> Keys:
        numbers = columns.to_matrix(edges, len(self._names.numbers)).astype(np.float64)
        categories = category_keys(edges, len(self._names.categories))
        time, amount = (columns.array(edges, name) for name in ("time", "amount"))
        # NaN has many bit patterns, and no input can be infinite.
        floats = np.nan_to_num(np.vstack([amount, numbers.T]), nan=np.inf)
        return combine(src, dst, time, *floats, *categories.T)


def _winners(edges: pa.Table, keys: Keys) -> NDArray[np.int64]:
    """For each edge, the one with its id that has the lowest (partition, offset)."""
    winner, (_, group) = np.arange(len(keys)), number(keys)
    shared = np.flatnonzero(np.bincount(group)[group] > 1)
    origin = [columns.array(edges, name)[shared] for name in ("offset", "partition")]
    arrival = shared[np.lexsort(origin)]
    first, group = number(keys[arrival])
    winner[arrival] = arrival[first][group]
    return winner


def awaited_labels(admission: DedupResult) -> LabelChanges:
    """The labels that came before their edges, or with them."""
    labelled = admission.records["label"] != UNLABELLED
    records = admission.records.compress(labelled)
    labels = columns.build(
        "labels",
        kind=pa.repeat("edge", len(records)),
        id=admission.edges["id"].filter(labelled),
        label=records["label"],
        known_at=records["known_at"],
    )
    return LabelChanges(labels, records, np.full(len(records), UNLABELLED, np.int8))


def _select(revision: LabelChanges, rows: NDArray[np.bool_]) -> LabelChanges:
    return LabelChanges(
        revision.labels.filter(rows), revision.records.compress(rows), revision.before[rows]
    )
