"""The labels that scores are fitted to and judged by."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.core.settings import Task
from ...models.core.snapshot import UNLABELLED
from ...streams.windowing.spec import NEVER
from ..state.keys import Keys, hash_ids
from ..state.window_context import WindowContext
from .maturity import Maturity
from .precedence import label_codes

_LABEL = np.dtype([("key", "u8"), ("known_at", "i8"), ("window", "i8"), ("label", "i1")])


class GroundTruth:
    """The last word on each id, among label tables that have a `window` column.

    `maturity` says which windows count as of the start of the window `now`, and what a missing
    label means in them. `undated` is whether any label has no date.
    """

    def __init__(
        self,
        task: Task,
        labels: Iterable[pa.Table],
        maturity: Maturity | None = None,
        now: int = -NEVER,
    ) -> None:
        self._task, self._maturity, self._now = task, maturity or Maturity(), now
        self.undated = False
        # A last record above all others spares lookups a check of their bounds.
        parts = [np.array([(2**64 - 1, 0, -NEVER, UNLABELLED)], _LABEL)]
        for rows in labels:
            rows = rows.filter(pc.field("kind") == task)
            parts.append(part := np.empty(len(rows), _LABEL))
            part["key"], part["label"] = hash_ids(rows["id"]), label_codes(rows)
            # With no date, it yields to any label that has one, and is never applied.
            for name, undated in (("known_at", NEVER), ("window", -NEVER)):
                part[name] = rows[name].fill_null(pa.scalar(undated)).to_numpy()
            self.undated |= rows["known_at"].null_count > 0
        every = np.concatenate(parts)
        every = every[np.lexsort([every["known_at"], every["key"]])]
        self._keys, starts, counts = np.unique(every["key"], return_index=True, return_counts=True)
        self._labels = every["label"][starts + counts - 1]
        self._applied = np.minimum.reduceat(every["window"], starts) if task == "node" else None

    def about(self, context: WindowContext) -> NDArray[np.int8]:
        """The labels of a window's edges or nodes, in the order of its snapshot."""
        keys = hash_ids(context.window.edges["id"]) if self._task == "edge" else context.graph.keys
        labels = self.of(keys, context.window.index)
        if self._task == "node":  # history may remember a label that retention has removed
            labels[context.accounts["label"] != UNLABELLED] = UNLABELLED
        return labels

    def withheld(self, context: WindowContext) -> NDArray[np.bool_]:
        """The rows of a window that stay unlabelled even where missing labels count as licit."""
        presuming = copy(self)
        presuming._maturity = replace(self._maturity, presume_licit=True)
        return presuming.about(context) == UNLABELLED

    def of(self, keys: Keys, window: int | NDArray[np.int64]) -> NDArray[np.int8]:
        """The labels of edges or nodes scored in `window`, or UNLABELLED.

        A node whose label had been applied by then counts as unlabelled: it was given away.
        """
        place = np.searchsorted(self._keys, keys)
        found, none = self._keys[place] == keys, np.int8(UNLABELLED)
        labels = self._maturity.settle(
            np.where(found, self._labels[place], none), window, self._now
        )
        if self._applied is None:
            return labels
        return np.where(found & (self._applied[place] <= window), none, labels)
