"""How a record holds its label, and how a change of labels is passed to the state."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core import UNLABELLED
from ...streams.windowing import NEVER
from .keys import Keys
from .numbering import find
from .record_table import Records

# The fields of a record that can be labelled, with their values while it has no label.
LABEL_FIELDS = {"label": np.int8(UNLABELLED), "known_at": np.int64(NEVER)}

# The labels that have entered history, each with the first window that it informs.
APPLIED_LABELS = pa.schema(
    {
        "kind": pa.string(),
        "id": pa.string(),
        "label": pa.int8(),
        "known_at": pa.int64(),
        "applied_window": pa.int64(),
    }
)


@dataclass(frozen=True, slots=True)
class LabelChanges:
    """Labels that replace what was known about their edges or nodes, one row for each.

    Attributes:
        labels: The label records.
        records: Their subjects' records, with the new label written in. An edge's record has the
            keys `src` and `dst`, and the edge's window in `seen`.
        before: The label that each subject had until now, or `UNLABELLED`.
    """

    labels: pa.Table
    records: Records
    before: NDArray[np.int8]

    def filter(self, mask: NDArray[np.bool_]) -> "LabelChanges":
        return LabelChanges(
            self.labels.filter(mask), self.records.compress(mask), self.before[mask]
        )

    def count_changes(self) -> dict[str, NDArray[np.float32]]:
        """What each row adds to a count of `illicit` labels and to one of `licit`: −1, 0 or 1."""
        return {
            name: (self.records["label"] == label).astype(np.float32) - (self.before == label)
            for name, label in (("illicit", 1), ("licit", 0))
        }


# One change of an edge's label. `illicit` and `licit` are what it adds to a count of such labels.
# `edge` is the edge's position in the window being closed, or −1 if `window` is an earlier one.
EDGE_LABEL_EVENT = np.dtype(
    [
        *[(name, "u8") for name in ("key", "src", "dst")],
        *[(name, "i8") for name in ("time", "window", "known_at", "edge")],
        *[(name, "i1") for name in ("illicit", "licit")],
    ],
    align=True,
)


@dataclass(frozen=True, slots=True)
class LabelEvents:
    """Every change of a label that a window delivered, for state that follows event time.

    `LabelChanges` has only the last label on each subject, and none on the window's own edges.

    Attributes:
        on_edges: `EDGE_LABEL_EVENT` records, in the order of their `known_at`.
        links: [events, links]. The keys of those edges' links.
        accounts: The accounts whose own labels changed.
        account_labels: Their new labels.
    """

    on_edges: Records = field(default_factory=lambda: np.empty(0, EDGE_LABEL_EVENT))
    links: Keys = field(default_factory=lambda: np.empty((0, 0), np.uint64))
    accounts: Keys = field(default_factory=lambda: np.empty(0, np.uint64))
    account_labels: NDArray[np.int8] = field(default_factory=lambda: np.empty(0, np.int8))

    def filter(self, mask: NDArray[np.bool_]) -> "LabelEvents":
        """Keep only some of the events on edges."""
        return replace(self, on_edges=self.on_edges.compress(mask), links=self.links[mask])

    def among(self, edges: NDArray[np.int64]) -> "LabelEvents":
        """The events as they would be if the window had only the `edges` at these positions."""
        position = find(edges, self.on_edges["edge"])
        kept = (position >= 0) | (self.on_edges["edge"] < 0)
        events = self.filter(kept)
        events.on_edges["edge"] = position[kept]
        return events
