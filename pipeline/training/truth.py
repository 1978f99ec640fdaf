"""The labels that scores are fitted to and judged by."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.settings import Task
from ...models.snapshot import UNLABELLED
from ...streams import columns
from ...streams.windows.spec import NEVER
from ..history.history import Observation
from ..history.keys import Keys, hash_ids
from ..history.verdicts import label_codes

_LABEL = np.dtype([("key", "u8"), ("known_at", "i8"), ("window", "i8"), ("label", "i1")])


class Truth:
    """The last word on each id, among label tables that have a `window` column."""

    def __init__(self, task: Task, labels: Iterable[pa.Table]) -> None:
        self._task = task
        # A last record above all others spares lookups a check of their bounds.
        parts = [np.array([(2**64 - 1, 0, -NEVER, UNLABELLED)], _LABEL)]
        for rows in labels:
            rows = rows.filter(pc.field("kind") == task)
            parts.append(part := np.empty(len(rows), _LABEL))
            part["key"], part["label"] = hash_ids(rows["id"]), label_codes(rows)
            part["known_at"], part["window"] = (
                columns.array(rows, n) for n in ("known_at", "window")
            )
        every = np.concatenate(parts)
        every = every[np.lexsort([every["known_at"], every["key"]])]
        self._keys, starts, counts = np.unique(every["key"], return_index=True, return_counts=True)
        self._labels = every["label"][starts + counts - 1]
        self._applied = np.minimum.reduceat(every["window"], starts) if task == "node" else None

    def about(self, seen: Observation) -> NDArray[np.int8]:
        """The labels of a window's edges or nodes, in the order of its snapshot."""
        keys = hash_ids(seen.window.edges["id"]) if self._task == "edge" else seen.graph.keys
        return self.of(keys, seen.window.index)

    def of(self, keys: Keys, window: int | NDArray[np.int64]) -> NDArray[np.int8]:
        """The labels of edges or nodes scored in `window`, or UNLABELLED.

        A node whose label had been applied by then counts as unlabelled: it was given away.
        """
        place = np.searchsorted(self._keys, keys)
        counts = self._keys[place] == keys
        if self._applied is not None:
            counts &= self._applied[place] > window
        return np.where(counts, self._labels[place], np.int8(UNLABELLED))
