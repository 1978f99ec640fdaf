"""Lists each change that a window's labels make, in the order of the times at which they did."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.core.snapshot import UNLABELLED
from ...streams.records import columns
from ..state.keys import hash_ids
from ..state.label_changes import EDGE_LABEL_EVENT, LabelChanges, LabelEvents
from ..state.numbering import find, number
from ..state.record_table import Records, RecordTable
from .precedence import label_codes


class LabelTimeline:
    """A window's labels on edges, beside what the edge index held before them.

    Args:
        index: The edge index's table, before the labels are stored in it.
        labels: The window's labels, in order of precedence.
    """

    def __init__(self, index: RecordTable, labels: pa.Table) -> None:
        labels = labels.filter(pc.field("kind") == "edge")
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
        for name in ("src", "dst", "time"):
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
