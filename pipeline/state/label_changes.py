"""How a record holds its label, and how a change of labels is passed to the state."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core.snapshot import UNLABELLED
from ...streams.windowing.spec import NEVER
from .record_table import Records

# The fields of a record that can be labelled, with their values while it has no label.
LABEL_FIELDS = {"label": np.int8(UNLABELLED), "known_at": np.int64(NEVER)}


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
