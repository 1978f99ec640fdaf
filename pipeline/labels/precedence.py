"""How labels correct and withdraw each other: the one known last holds."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core.snapshot import UNLABELLED
from ...streams.records import columns
from ..state.keys import hash_ids, last_of_each
from ..state.label_changes import LabelChanges
from ..state.record_table import RecordTable


def label_codes(labels: pa.Table) -> NDArray[np.int8]:
    """1, 0, or UNLABELLED for a withdrawal."""
    return labels["label"].fill_null(pa.scalar(UNLABELLED, pa.int8())).to_numpy()


def revise(table: RecordTable, labels: pa.Table) -> LabelChanges:
    """Weigh labels, sorted by `known_at`, against those in `table`, which is left as it is."""
    keys = hash_ids(labels["id"])
    last = np.sort(last_of_each(keys))
    labels, records = labels.take(last), table.get(keys[last])
    label, known_at = label_codes(labels), columns.array(labels, "known_at")
    news = (known_at > records["known_at"]) | (
        (known_at == records["known_at"]) & (label != records["label"])
    )
    records = records.compress(news)
    before = records["label"].copy()
    records["label"], records["known_at"] = label[news], known_at[news]
    return LabelChanges(labels.filter(news), records, before)
