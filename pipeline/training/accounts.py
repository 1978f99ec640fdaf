"""Splits labels by account, and measures by account, where the labels have no dates.

An account's undated label holds in every window, so a split by time alone would test a model on
answers that it has learnt.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..state.keys import Keys

Part = Literal["train", "validation", "test"]


def belong_to(part: Part, keys: Keys, *, test: bool) -> NDArray[np.bool_]:
    """Which accounts are in a part: a fifth each for validation and any test, the rest to train."""
    fifths = {"validation": [0], "test": [1], "train": [2, 3, 4] if test else [1, 2, 3, 4]}
    return np.isin(keys % np.uint64(5), fifths[part])


class Accounts:
    """Pools the rows of several windows by account. `keys` has each window's accounts."""

    def __init__(self, keys: Sequence[Keys]) -> None:
        every = np.concatenate(keys)
        self._order = np.argsort(every)
        self._keys, self._starts = np.unique(every[self._order], return_index=True)

    def highest(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each account's highest score or label: it alerts if any of its windows does."""
        return np.maximum.reduceat(values[self._order], self._starts)

    def groups(self, count: int) -> NDArray[np.int64]:
        """Deal the accounts into groups. The order of their keys is as good as random."""
        return np.arange(len(self._keys)) % count
