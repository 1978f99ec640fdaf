"""The index of recent edges by id. It detects repeats, and finds a labelled edge's accounts."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core import UNLABELLED, in_place, inline, kernel
from ...streams.records import COMPLETED, DECLINED, UNSTATED, columns, status_codes
from ...streams.windowing import NEVER
from ..config import HistoryConfig
from .categories import category_keys
from .edge_batch import EdgeBatch, original_keys
from .keys import Keys, combine_two, hash_ids, mix
from .label_changes import LABEL_FIELDS, LabelChanges
from .links import NO_LINK, link_keys
from .numbering import number
from .record_table import Records, RecordTable
from .storage import Handle, load_all, reload, store
from .updates import Updates, moves_money_of


@dataclass(frozen=True, slots=True)
class DedupResult:
    """A window's edges, sorted into new ones, updates and repeats.

    Attributes:
        edges: The edges whose ids are new.
        records: The index's record of each of those.
        duplicates: How many edges repeated an earlier one exactly.
        conflicts: The edges that reused an id with other content.
        later: The records that gave a payment another status, whether or not that holds.
        updates: Those of them that changed their payments.
    """

    edges: pa.Table
    records: Records
    duplicates: int
    conflicts: pa.Table
    later: pa.Table
    updates: Updates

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


# What an edge is to the index. A `STALE` update is outranked by the payment's present status.
NEW, DUPLICATE, CONFLICT, UPDATE, STALE = range(5)

# The digest after an update with no amount, which one with an amount may follow.
_OPEN = np.uint64(0)


class Admission(NamedTuple):
    """What the index has made of each of some edges.

    Attributes:
        kind: `NEW`, or what else it is.
        records: Its id's record afterwards.
        label: The label that waited for a new edge, or `UNLABELLED`. Its date is in the record.
        before: The money that an updated payment had moved, without its sign.
    """

    kind: NDArray[np.int8]
    records: Records
    label: NDArray[np.int8]
    before: NDArray[np.float32]

    @property
    def new(self) -> NDArray[np.bool_]:
        return self.kind == NEW

    @property
    def updated(self) -> NDArray[np.bool_]:
        return self.kind == UPDATE

    @property
    def conflict(self) -> NDArray[np.bool_]:
        return self.kind == CONFLICT


class EdgeIndex:
    """One record for each edge id of the last `history.label_horizon`.

    A record has the keys of the edge's `src`, `dst` and `links`, its `time`, and its label. Its
    `status`, its `amount` and a `digest` of its content are those of its latest update. A record
    whose edge has not `arrived` holds a label that is waiting for that edge. While an edge has no
    label, its `known_at` is the earliest date that one may have.
    """

    name = "ledger"  # its table's name in a snapshot

    def __init__(self, config: HistoryConfig) -> None:
        self._features, self._horizon = config.edge_features, config.label_horizon
        self._own, none = self._features.own, np.uint64(0)
        self.store = RecordTable(
            config.label_horizon,
            digest=none,
            src=none,
            dst=none,
            time=np.int64(NEVER),
            links=np.full(len(self._features.links), NO_LINK, np.uint64),
            arrived=np.False_,
            label=LABEL_FIELDS["label"],
            status=np.int8(UNSTATED),  # these two fill the label's word
            amount=np.float32(0),
            known_at=LABEL_FIELDS["known_at"],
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
        original = np.zeros(len(edges), np.uint64)
        if edges["original_amount"].null_count < len(edges):
            own = columns.array(edges, "original_amount")
            original = original_keys(
                own, hash_ids(edges["original_currency"].fill_null(pa.scalar("")))
            )
        numbers, status = columns.to_matrix(edges, len(self._features.numbers)), status_codes(edges)
        categories = category_keys(edges, len(self._features.categories))
        parts: Any = src, dst, time, amount, original, status, numbers, categories, links
        content = _Content._make(np.require(each, requirements=["C", "W"]) for each in parts)
        order, earliest = _by_arrival(edges, keys, content), np.full(len(keys), earliest_known_at)
        found = self._admit(keys, content, order, earliest, window, takes_labels=False)
        if (new := found.new).all():
            return DedupResult(edges, found.records, 0, edges[:0], edges[:0], Updates())
        changing = order[found.updated[order]]
        payments, before = found.records.take(changing), found.before[changing]
        return DedupResult(
            edges=edges.filter(new),
            records=found.records.compress(new),
            duplicates=int(np.count_nonzero(found.kind == DUPLICATE)),
            conflicts=edges.filter(found.conflict),
            later=edges.filter(found.kind >= UPDATE),
            updates=Updates.of(edges.take(changing), payments, before, keys[new]),
        )

    def admit(
        self, edges: EdgeBatch, window: int, earliest_known_at: NDArray[np.int64]
    ) -> Admission:
        """As `deduplicate`, for edges in the order of their arrival: the first wins an id.

        A label that waited for an edge is taken out of the index, for the caller to apply.
        """
        content = _Content(*(getattr(edges, name) for name in _Content._fields))
        order = np.arange(len(edges.ids))
        return self._admit(edges.ids, content, order, earliest_known_at, window, takes_labels=True)

    def _admit(
        self,
        keys: Keys,
        content: "_Content",
        order: NDArray[np.int64],
        earliest: NDArray[np.int64],
        window: int,
        takes_labels: bool,
    ) -> Admission:
        count, own = len(keys), self._own
        # An account's features may change between two copies of an edge.
        if any(self._features.looked_up):
            content = content._replace(
                numbers=content.numbers[:, : len(own.numbers)].copy(),
                categories=content.categories[:, : len(own.categories)].copy(),
            )
        out = Admission(*(np.empty(count, each) for each in ("i1", self.store.dtype, "i1", "f4")))
        _admit(self.store.handle(count), keys, content, order, earliest, window, takes_labels, out)
        return out

    def reopen(self, keys: Keys) -> None:
        """Let some payments that came as completed be declined after all."""
        records = self.store.get(keys)
        records["status"][records["status"] == COMPLETED] = UNSTATED
        self.store.put(records)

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
    """What the index reads of some edges. See `EdgeBatch`."""

    src: Keys
    dst: Keys
    time: NDArray[np.int64]
    amount: NDArray[np.float64]
    original: Keys
    status: NDArray[np.int8]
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
    out: Admission,
) -> None:
    """Store the edges whose ids are new, and the updates of others, in some order.

    Args:
        takes_labels: Whether a label that waited for an edge is left out of its record.
    """
    records, waited = out.records, out.label
    load_all(table, keys, np.int64(records.ctypes.data))
    for n in order:
        record, address = records[n], np.int64(records[n:].ctypes.data)
        reload(table, address)  # an earlier one of these edges may have its id
        # A rate may be corrected between two copies of a record, so the original amount counts.
        amount = content.amount[n]
        digest = _digest(content, n, content.original[n] or _bits(amount))
        out.kind[n], waited[n] = _kind(record, content, n, digest), UNLABELLED
        if out.kind[n] == UPDATE:
            is_money = moves_money_of(record["status"], record["amount"])
            out.before[n] = (
                abs(record["amount"]) if is_money and not np.isnan(record["amount"]) else 0
            )
            is_unknown = record["status"] == UNSTATED and record["amount"] == 0
            record["digest"], record["status"] = _OPEN, content.status[n]
            if not np.isnan(amount):
                record["digest"], record["amount"] = digest, amount
            # What an earlier release counted is not on record, and so stays counted.
            if is_unknown and moves_money_of(record["status"], record["amount"]):
                out.before[n] = abs(record["amount"])
            store(table, address)
        if out.kind[n] != NEW:
            continue
        record["digest"], record["src"], record["dst"] = digest, content.src[n], content.dst[n]
        record["status"], record["amount"] = content.status[n], amount
        record["time"], record["arrived"], record["seen"] = content.time[n], True, window
        for k in range(content.links.shape[1]):
            record["links"][k] = content.links[n, k]
        if record["known_at"] < earliest[n]:
            record["label"], record["known_at"] = UNLABELLED, earliest[n]
        waited[n] = record["label"]
        if takes_labels:
            record["label"] = UNLABELLED
        store(table, address)


@inline
def _kind(record: Any, content: _Content, n: int, digest: Any) -> int:
    if not record["arrived"]:
        return NEW
    # An edge that an earlier release took in has the digest of its converted amount.
    converted = _digest(content, n, _bits(content.amount[n]))
    is_same = record["digest"] == digest or record["digest"] == converted
    known, given = record["status"], content.status[n]
    if record["src"] != content.src[n] or record["dst"] != content.dst[n]:
        return CONFLICT
    if known == given:
        is_brief = given != UNSTATED and np.isnan(content.amount[n])
        if record["digest"] == _OPEN and not is_brief:
            return UPDATE
        # A server's block and the user's own record of it may differ in anything.
        return DUPLICATE if is_same or is_brief or given == DECLINED else CONFLICT
    if known == COMPLETED and given == UNSTATED and is_same:
        return DUPLICATE
    return UPDATE if given > known else STALE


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
def _digest(content: _Content, n: int, amount_key: Any) -> Any:
    key = mix(combine_two(content.src[n], content.dst[n]) ^ np.uint64(content.time[n]))
    key = mix(key ^ amount_key)
    for value in content.numbers[n]:
        key = mix(key ^ _bits(value))
    for keys in (content.categories[n], content.links[n]):
        for value in keys:
            key = mix(key ^ value)
    return key


@inline
def _bits(value: Any) -> Any:
    """NaN has many bit patterns, and no input is infinite."""
    return np.float64(np.inf if np.isnan(value) else value).view(np.uint64)


def _by_arrival(edges: pa.Table, keys: Keys, content: _Content) -> NDArray[np.int64]:
    """The edges' positions, with those that share an id in the order of (partition, offset).

    Those that have the accounts of the first are records of one payment, and go by their statuses.
    """
    _, group = number(keys)
    shared = np.flatnonzero(np.bincount(group)[group] > 1)
    origin = [columns.array(edges, name)[shared] for name in ("offset", "partition")]
    arrived, order = shared[np.lexsort(origin)], np.arange(len(keys))
    firsts, id = number(keys[arrived])
    is_other = np.any([end[arrived] != end[arrived[firsts[id]]] for end in content[:2]], axis=0)
    order[shared] = arrived[np.lexsort([content.status[arrived], is_other])]
    return order
