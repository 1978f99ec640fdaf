"""The order of the labels on one id. The last one holds.

Labels are ordered by `known_at`, with undated ones first. Those of one date are in the order in
which they came: by the window that delivered them, then by partition and offset.

A label that is undecided takes no part in this order, so it withdraws nothing.

`LabelLog` keeps every label in that order. History keeps only the last, which `revise` updates.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.core.settings import Task
from ...models.core.snapshot import UNLABELLED
from ...streams.records import columns
from ...streams.windowing.spec import FOREVER, NEVER
from ..state.keys import Keys, hash_ids, last_of_each
from ..state.label_changes import LabelChanges
from ..state.record_table import Records, RecordTable

# The columns of a label table by which its rows are ordered.
PRECEDENCE = ("known_at", "window", "partition", "offset")

# A label, with the window that delivered it. An undated label is known at NEVER, and is delivered
# after every window, since it never enters history.
LABEL = np.dtype([("key", "u8"), ("known_at", "i8"), ("window", "i8"), ("label", "i1")])

OPEN = -2  # in a `LABEL` record, the code of a case that is yet to end

Positions = NDArray[np.int64]


def for_history(labels: pa.Table) -> pa.Table:
    """Those of a window's labels that may enter history: they are decided, and have a true date."""
    if labels["undecided"].null_count == labels["undated"].null_count == len(labels):
        return labels
    undated = ~pc.field("undated").is_null() & pc.field("undated")
    return labels.filter(pc.field("undecided").is_null() & ~undated)


def label_codes(labels: pa.Table) -> NDArray[np.int8]:
    """1, 0, or UNLABELLED for a withdrawal."""
    return labels["label"].fill_null(pa.scalar(UNLABELLED, pa.int8())).to_numpy()


def label_records(labels: pa.Table, kind: Task) -> Records:
    """The labels of one `kind` as `LABEL` records. The table needs a `window` column."""
    labels = labels.filter(pc.field("kind") == kind)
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


def revise(table: RecordTable, labels: pa.Table) -> LabelChanges:
    """Find which of a closed window's labels replace the labels stored in `table`.

    A label replaces one with an earlier `known_at`, or a different one with the same `known_at`.
    The table is not changed.
    """
    keys = hash_ids(labels["id"])
    last = np.sort(last_of_each(keys))
    labels, records = labels.take(last), table.get(keys[last])
    label, known_at = label_codes(labels), columns.array(labels, "known_at")
    replaces = (known_at > records["known_at"]) | (
        (known_at == records["known_at"]) & (label != records["label"])
    )
    records = records.compress(replaces)
    before = records["label"].copy()
    records["label"], records["known_at"] = label[replaces], known_at[replaces]
    return LabelChanges(labels.filter(replaces), records, before)
