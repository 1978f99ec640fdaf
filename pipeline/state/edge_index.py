"""The index of recent edges by id. It detects repeats, and finds a labelled edge's accounts."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core import UNLABELLED, in_place, inline, kernel
from ...streams.records import columns
from ...streams.windowing import NEVER
from ..config import HistoryConfig
from .categories import category_keys
from .edge_batch import EdgeBatch
from .keys import Keys, combine_two, hash_ids, mix
from .label_changes import LABEL_FIELDS, LabelChanges
from .links import NO_LINK, link_keys
from .numbering import number
from .record_table import Records, RecordTable
from .storage import Handle, load_all, reload, store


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


class Admission(NamedTuple):
    """For each edge of a batch: whether its id is `new`, or is that of an edge with other content.

    Attributes:
        label: The label that waited for a new edge, or `UNLABELLED`.
        known_at: That label's date.
    """

    new: NDArray[np.bool_]
    conflict: NDArray[np.bool_]
    label: NDArray[np.int8]
    known_at: NDArray[np.int64]


class EdgeIndex:
    """One record for each edge id of the last `history.label_horizon`.

    A record has the keys of the edge's `src`, `dst` and `links`, its `time`, a `digest` of its
    content, and its label. A record whose edge has not `arrived` holds a label that is waiting for
    that edge. While an edge has no label, its `known_at` is the earliest date that one may have.
    """

    name = "ledger"  # its table's name in a snapshot

    def __init__(self, config: HistoryConfig) -> None:
        self._features, self._horizon = config.edge_features, config.label_horizon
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
        time, amount = (columns.array(edges, name) for name in ("time", "amount"))
        numbers = columns.to_matrix(edges, len(self._features.numbers))
        categories = category_keys(edges, len(self._features.categories))
        parts: Any = src, dst, time, amount, numbers, categories, links
        content = _Content._make(np.require(each, requirements=["C", "W"]) for each in parts)
        order, earliest = _by_arrival(edges, keys), np.full(len(keys), earliest_known_at)
        records, new, conflict, _ = self._admit(
            keys, content, order, earliest, window, takes_labels=False
        )
        conflicts = edges.take(np.flatnonzero(conflict))
        if not new.all():
            edges, records = edges.filter(new), records.compress(new)
        return DedupResult(edges, records, int((~conflict & ~new).sum()), conflicts)

    def admit(
        self, edges: EdgeBatch, window: int, earliest_known_at: NDArray[np.int64]
    ) -> Admission:
        """As `deduplicate`, for edges in the order of their arrival: the first wins an id.

        A label that waited for an edge is taken out of the index, for the caller to apply.
        """
        content = _Content(*(getattr(edges, name) for name in _Content._fields))
        order = np.arange(len(edges.ids))
        records, new, conflict, waited = self._admit(
            edges.ids, content, order, earliest_known_at, window, takes_labels=True
        )
        return Admission(new, conflict, waited, records["known_at"])

    def _admit(
        self,
        keys: Keys,
        content: "_Content",
        order: NDArray[np.int64],
        earliest: NDArray[np.int64],
        window: int,
        takes_labels: bool,
    ) -> tuple[Records, Any, Any, Any]:
        count = len(keys)
        out = np.empty(count, self.store.dtype), np.empty(count, bool), np.empty(count, bool)
        out = *out, np.empty(count, np.int8)
        _admit(self.store.handle(count), keys, content, order, earliest, window, takes_labels, out)
        return out

    def relabel(
        self,
        keys: Keys,
        labels: NDArray[np.int8],
        known_at: NDArray[np.int64],
        windows: NDArray[np.int64],
    ) -> tuple[Records, NDArray[np.int8]]:
        """As `revise` and `label_edges`, for labels in order of precedence, each in its own window.

        Returns:
            For each label that changes an edge's, the edge's record, and what that adds to the
            counts of illicit and of licit labels [changes, 2].
        """
        first, group = number(keys)
        records, changes = self.store.get(keys[first]), np.zeros((len(keys), 2), np.int8)
        _relabel(records, group, labels, known_at, windows, self._horizon, changes)
        self.store.put(records)
        changed = changes.any(axis=1)
        return records.take(group[changed]), changes[changed]


class _Content(NamedTuple):
    """All that two edges with one id must share to be the same edge. See `EdgeBatch`."""

    src: Keys
    dst: Keys
    time: NDArray[np.int64]
    amount: NDArray[np.float64]
    numbers: NDArray[np.float32]
    categories: Keys
    links: Keys


@in_place
def _admit(
    table: Handle,
    keys: Keys,
    content: _Content,
    order: NDArray[np.int64],
    earliest: NDArray[np.int64],
    window: int,
    takes_labels: bool,
    out: tuple[Records, NDArray[np.bool_], NDArray[np.bool_], NDArray[np.int8]],
) -> None:
    """Store the edges whose ids are new, in some order.

    Args:
        takes_labels: Whether a label that waited for an edge is left out of its record.
        out: For each edge: its id's record, whether it is new, whether it conflicts with an
            earlier one, and the label that waited for it.
    """
    records, new, conflict, waited = out
    load_all(table, keys, np.int64(records.ctypes.data))
    for n in order:
        record, address = records[n], np.int64(records[n:].ctypes.data)
        reload(table, address)  # an earlier one of these edges may have its id
        digest = _digest(content, n)
        new[n], waited[n] = not record["arrived"], UNLABELLED
        conflict[n] = record["arrived"] and record["digest"] != digest
        if not new[n]:
            continue
        record["digest"], record["src"], record["dst"] = digest, content.src[n], content.dst[n]
        record["time"], record["arrived"], record["seen"] = content.time[n], True, window
        for k in range(content.links.shape[1]):
            record["links"][k] = content.links[n, k]
        if record["known_at"] < earliest[n]:
            record["label"], record["known_at"] = UNLABELLED, earliest[n]
        waited[n] = record["label"]
        if takes_labels:
            record["label"] = UNLABELLED
        store(table, address)


@kernel
def _relabel(
    records: Records,
    group: NDArray[np.int64],
    labels: NDArray[np.int8],
    known_at: NDArray[np.int64],
    windows: NDArray[np.int64],
    horizon: int,
    changes: NDArray[np.int8],
) -> None:
    for n, label in enumerate(labels):
        record = records[group[n]]
        if record["seen"] < windows[n] - horizon:
            record["arrived"], record["label"], record["known_at"] = False, UNLABELLED, NEVER
        if known_at[n] >= record["known_at"]:
            if record["arrived"]:
                changes[n, 0] = int(label == 1) - int(record["label"] == 1)
                changes[n, 1] = int(label == 0) - int(record["label"] == 0)
            else:
                record["seen"] = windows[n]
            record["label"], record["known_at"] = label, known_at[n]


@inline
def _digest(content: _Content, n: int) -> Any:
    key = mix(combine_two(content.src[n], content.dst[n]) ^ np.uint64(content.time[n]))
    key = mix(key ^ _bits(content.amount[n]))
    for value in content.numbers[n]:
        key = mix(key ^ _bits(value))
    for keys in (content.categories[n], content.links[n]):
        for value in keys:
            key = mix(key ^ value)
    return key


@inline
def _bits(value: float) -> Any:
    """NaN has many bit patterns, and no input is infinite."""
    return np.float64(np.inf if np.isnan(value) else value).view(np.uint64)


def _by_arrival(edges: pa.Table, keys: Keys) -> NDArray[np.int64]:
    """The edges' positions, with those that share an id in the order of (partition, offset)."""
    _, group = number(keys)
    shared = np.flatnonzero(np.bincount(group)[group] > 1)
    origin = [columns.array(edges, name)[shared] for name in ("offset", "partition")]
    order = np.arange(len(keys))
    order[shared] = shared[np.lexsort(origin)]
    return order
