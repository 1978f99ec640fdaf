"""The rows that labels are looked up for, and what the lookup gives."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...streams.records import columns
from ..state.keys import Keys, hash_ids


@dataclass(frozen=True, slots=True)
class Subjects:
    """Edges or accounts, each in one window. An id alone is not enough to find a label.

    Attributes:
        keys: The hashes of their ids.
        window: The window in which each was scored.
        time: Each edge's own time, in ticks. It is not used for accounts.
    """

    keys: Keys
    window: NDArray[np.int64]
    time: NDArray[np.int64]

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        """From a table with the columns `id`, `window` and `time`: edges, scores or alerts."""
        return cls(hash_ids(rows["id"]), columns.array(rows, "window"), columns.array(rows, "time"))

    @classmethod
    def concat(cls, parts: Iterable["Subjects"]) -> Self:
        every = [cls(np.empty(0, np.uint64), np.empty(0, np.int64), np.empty(0, np.int64)), *parts]
        return cls(
            keys=np.concatenate([each.keys for each in every]),
            window=np.concatenate([each.window for each in every]),
            time=np.concatenate([each.time for each in every]),
        )

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, positions: NDArray[np.int64]) -> "Subjects":
        return Subjects(self.keys[positions], self.window[positions], self.time[positions])

    def sorted_by_key(self) -> "Subjects":
        return self.take(np.argsort(self.keys))


@dataclass(frozen=True, slots=True)
class HeldLabels:
    """The label that holds for each of some `Subjects`, whatever their maturity.

    Attributes:
        labels: 1, 0 or UNLABELLED.
        in_features: Whether that very label had entered history when the row was scored.
        known_illicit: Whether history had the account as illicit then, rightly or not.
        after_clearance: Whether the row is licit only by a clearance that is dated before it.
    """

    labels: NDArray[np.int8]
    in_features: NDArray[np.bool_]
    known_illicit: NDArray[np.bool_]
    after_clearance: NDArray[np.bool_]
