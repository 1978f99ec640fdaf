"""The order of the labels on one id, of which the last holds, and the changes that they make.

Labels are ordered by `known_at`, with undated ones first. Those of one date are in the order in
which they came: by the window that delivered them, then by partition and offset.

A label that is undecided takes no part in this order, so it withdraws nothing.

`LabelLog` keeps every label in that order. History keeps only the last, which `revise` updates.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.core import UNLABELLED, Task
from ...streams.records import columns
from ...streams.windowing import FOREVER, NEVER
from ..state import (
    EDGE_LABEL_EVENT,
    Keys,
    LabelChanges,
    LabelEvents,
    Records,
    RecordTable,
    find,
    hash_ids,
    last_of_each,
    number,
)

# The columns of a label table by which its rows are ordered.
PRECEDENCE = ("known_at", "window", "partition", "offset")

# A label, with the window that delivered it. An undated label is known at NEVER, and is delivered
# after every window, since it never enters history.
LABEL = np.dtype([("key", "u8"), ("known_at", "i8"), ("window", "i8"), ("label", "i1")])

OPEN = -2  # in a `LABEL` record, the code of a case that is yet to end

Positions = NDArray[np.int64]


def for_history(labels: pa.Table) -> pa.Table:
    """The labels of a window that may enter history: the decided ones that have a true date."""
    if labels["undecided"].null_count == labels["undated"].null_count == len(labels):
        return labels
    undated = ~pc.field("undated").is_null() & pc.field("undated")
    return labels.filter(pc.field("undecided").is_null() & ~undated)


def of_kind(labels: pa.Table, kind: Task) -> pa.Table:
    """The labels on edges, or those on nodes."""
    # By a mask: for an expression, Arrow would plan a query and wake its threads in each window.
    return labels.filter(pc.equal(labels["kind"], pa.scalar(kind))) if len(labels) else labels


def label_codes(labels: pa.Table) -> NDArray[np.int8]:
    """1, 0, or UNLABELLED for a withdrawal."""
    return labels["label"].fill_null(pa.scalar(UNLABELLED, pa.int8())).to_numpy()


def label_records(labels: pa.Table, kind: Task) -> Records:
    """The labels of one `kind` as `LABEL` records. The table needs a `window` column."""
    labels = of_kind(labels, kind)
    is_qualified = "undecided" in labels.column_names
    if is_qualified:
        undecided = pc.field("undecided")
        labels = labels.filter(undecided.is_null() | (undecided == "open"))
    if "offset" in labels.column_names:
        # The log's own sorts are stable, so it need not keep these columns.
        labels = labels.sort_by([(name, "ascending") for name in PRECEDENCE[2:]])
    records = np.empty(len(labels), LABEL)
    records["key"], records["label"] = hash_ids(labels["id"]), label_codes(labels)
    if is_qualified:
        records["label"][np.asarray(labels["undecided"].is_valid())] = OPEN
    for name, if_undated in (("known_at", NEVER), ("window", FOREVER)):
        records[name] = labels[name].fill_null(pa.scalar(if_undated)).to_numpy()
    return records


class LabelLog:
    """A log of `LABEL` records that can be looked up by key.

    They are kept in segments that are sorted by key, and merged as they grow. So adding one
    window's labels does not cost a sort of all the others.
    """

    def __init__(self, parts: Iterable[Records] = ()) -> None:
        self._segments: list[tuple[Keys, Records]] = []
        self._oldest = NEVER
        self.add(np.concatenate([np.empty(0, LABEL), *parts]))

    def __len__(self) -> int:
        return sum(len(keys) for keys, _ in self._segments)

    def add(self, labels: Records) -> None:
        """Add labels that came after all those in the log."""
        while self._segments and len(self._segments[-1][0]) <= 2 * len(labels):
            older = self._segments.pop()[1]
            labels = np.concatenate([older.compress(older["window"] >= self._oldest), labels])
        if len(labels):
            labels = labels.take(np.argsort(labels["key"], kind="stable"))
            self._segments.append((labels["key"].copy(), labels))

    def forget_before(self, window: int) -> None:
        """Drop the labels that earlier windows delivered. A merge reclaims their memory."""
        self._oldest = window

    def find(self, keys: Keys) -> tuple[Positions, Records]:
        """The labels on each of `keys`, in order of precedence, and that key's position."""
        rows, found = [np.empty(0, np.int64)], [np.empty(0, LABEL)]
        for sorted_keys, labels in self._segments:
            row, position = matches(keys, sorted_keys)
            rows.append(row)
            found.append(labels.take(position))
        row, labels = np.concatenate(rows), np.concatenate(found)
        order = np.lexsort([labels["window"], labels["known_at"], row])
        order = order[labels["window"][order] >= self._oldest]
        return row[order], labels.take(order)


def matches(keys: Keys, sorted_keys: Keys) -> tuple[Positions, Positions]:
    """An inner join: for each pair of equal keys, its position in either array."""
    first = np.searchsorted(sorted_keys, keys)
    counts = np.searchsorted(sorted_keys, keys, side="right") - first
    row = np.repeat(np.arange(len(keys)), counts)
    return row, np.arange(len(row)) + (first - np.cumsum(counts) + counts)[row]


def last_where(row: Positions, wanted: NDArray[np.bool_], row_count: int) -> Positions:
    """For each row, the position of its last `wanted` label among those found, or −1."""
    last = np.full(row_count, -1)
    np.maximum.at(last, row[wanted], np.flatnonzero(wanted))
    return last


def codes_at(labels: Records, positions: Positions) -> NDArray[np.int8]:
    """The codes of the labels at `positions`, and UNLABELLED for the position −1."""
    return np.append(labels["label"], np.int8(UNLABELLED))[positions]


def revise(stored: Callable[[Keys], Records], labels: pa.Table) -> LabelChanges:
    """Find which of a closed window's labels replace those of the `stored` records.

    A label replaces one with an earlier `known_at`, or a different one with the same `known_at`.
    Nothing is stored.
    """
    keys = hash_ids(labels["id"])
    last = np.sort(last_of_each(keys))
    labels, records = labels.take(last), stored(keys[last])
    label, known_at = label_codes(labels), columns.array(labels, "known_at")
    replaces = (known_at > records["known_at"]) | (
        (known_at == records["known_at"]) & (label != records["label"])
    )
    records = records.compress(replaces)
    before = records["label"].copy()
    records["label"], records["known_at"] = label[replaces], known_at[replaces]
    return LabelChanges(labels.filter(replaces), records, before)


class LabelTimeline:
    """A window's labels on edges, beside what the edge index held before them.

    Args:
        index: The edge index's table, before the labels are stored in it.
        labels: The window's labels, in order of precedence.
    """

    def __init__(self, index: RecordTable, labels: pa.Table) -> None:
        labels = of_kind(labels, "edge")
        self._stored = index.get(hash_ids(labels["id"]))
        self._label, self._known_at = label_codes(labels), columns.array(labels, "known_at")

    def events(
        self, new: Records, earliest: NDArray[np.int64] | int, of_accounts: LabelChanges
    ) -> LabelEvents:
        """The changes of labels, on earlier edges and on the window's own.

        Args:
            new: The index's records of the window's edges, with the window's labels stored.
            earliest: The earliest `known_at` that a label on each of those edges may have.
            of_accounts: The window's labels on accounts.
        """
        # Candidates, in order of precedence: a label that waited for its edge, and the window's.
        stored, delivered = self._stored, self._known_at >= self._stored["known_at"]
        waited = stored.compress(~stored["arrived"] & (stored["label"] != UNLABELLED))
        labelled = new.compress(new["label"] != UNLABELLED)
        only_waited = labelled.compress(~np.isin(labelled["key"], stored["key"]))
        edges = np.concatenate([waited, only_waited, stored.compress(delivered)])
        before = np.where(edges["arrived"], edges["label"], np.int8(UNLABELLED))
        before[: len(waited) + len(only_waited)] = UNLABELLED
        label, known_at = (
            np.concatenate([waited[name], only_waited[name], values[delivered]])
            for name, values in (("label", self._label), ("known_at", self._known_at))
        )

        position = np.full(len(edges), -1)
        if len(only_waited) or not edges["arrived"].all():
            position = find(new["key"], edges["key"])
        own = np.flatnonzero(position >= 0)
        edges[own] = new[position[own]]
        valid = edges["arrived"].copy()
        valid[own] = known_at[own] >= np.broadcast_to(earliest, len(new))[position[own]]

        order = np.flatnonzero(valid)
        order = order[np.argsort(known_at[order], kind="stable")]
        edges, label = edges.take(order), label[order]
        before = _previous(edges["key"], label, before[order])
        events = np.zeros(len(order), EDGE_LABEL_EVENT)
        for name in ("key", "src", "dst", "time"):
            events[name] = edges[name]
        events["window"], events["edge"] = edges["seen"], position[order]
        events["known_at"] = known_at[order]
        for name, code in (("illicit", 1), ("licit", 0)):
            events[name] = (label == code).astype(np.int8) - (before == code)
        accounts = of_accounts.records
        every = LabelEvents(events, edges["links"], accounts["key"], accounts["label"])
        return every.filter(label != before)


def _previous(keys: NDArray, labels: NDArray[np.int8], initial: NDArray) -> NDArray[np.int8]:
    """For each label, the one before it with the same key or, if it is the first, `initial`."""
    first, subject = number(keys)
    if len(first) == len(keys):
        return initial
    by_subject, previous = np.argsort(subject, kind="stable"), np.empty_like(labels)
    previous[by_subject] = np.roll(labels[by_subject], 1)
    previous[first] = initial[first]
    return previous
