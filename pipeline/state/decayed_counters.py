"""Counters that decay exponentially with the age of what they counted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .keys import Keys
from .numbering import number
from .record_table import Records, RecordTable


class DecayedCounters(RecordTable):
    """A table whose records each hold some counters, at one half-life or more.

    A record's `sums` [half-lives, counters] are as of the window in which it was last `seen`, and
    are decayed only when it is next read. A label weighs as much as its edge does, so a correction
    can take back exactly what was added.

    Args:
        names: The counters.
        half_lives: In windows.
        lifetime: The windows for which an untouched record is kept.
        fields: Further fields of each record, with their initial values.
    """

    def __init__(
        self, names: Sequence[str], half_lives: Sequence[float], lifetime: int, **fields: Any
    ) -> None:
        self._names = list(names)
        self._half_lives = np.array(half_lives, np.float32)
        sums = np.zeros((len(half_lives), len(names)), np.float32)
        super().__init__(lifetime, sums=sums, **fields)

    def as_of(self, keys: Keys, window: int) -> Records:
        """Copies of the keys' records, decayed to `window`."""
        return self.decay(self.get(keys), window)

    def decay(self, records: Records, window: int) -> Records:
        """Decay records to `window`, in place."""
        records["sums"] *= self._weight(window - records["seen"])[:, :, None]
        records["seen"] = window
        return records

    def add(self, records: Records, name: str, values: NDArray[Any]) -> None:
        """Add one value to each record's counter, in place, at every half-life."""
        records["sums"][:, :, self._names.index(name)] += values[:, None]

    def amend(
        self, keys: Keys, windows: NDArray[np.int64], changes: Mapping[str, NDArray[Any]]
    ) -> None:
        """Add `changes` to stored counters as if that had been done in earlier `windows`."""
        first, row = number(keys)
        records = self.get(keys[first])
        weights = self._weight(records["seen"][row] - windows)
        for name, change in changes.items():
            sums = [np.bincount(row, change * each, len(first)) for each in weights.T]
            records["sums"][:, :, self._names.index(name)] += np.stack(sums, axis=1)
        records["sums"] = records["sums"].clip(min=0)  # rounding may overshoot a withdrawal
        self.put(records)

    def _weight(self, age: NDArray[np.int64]) -> NDArray[np.float32]:
        return np.exp2(-age.clip(min=0).astype(np.float32)[:, None] / self._half_lives)
