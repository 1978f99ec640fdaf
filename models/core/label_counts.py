"""Counts of the rows that have a label of each class, and of those that have none."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .snapshot import UNLABELLED, Example

# Analysts cannot clear this share of all rows, so more licit labels have some other source.
_FEW_LICIT = 0.1


@dataclass(frozen=True, slots=True)
class LabelCounts:
    """How many rows have a label of each class, and how many nobody has labelled."""

    by_class: NDArray[np.int64] = field(default_factory=lambda: np.zeros(2, np.int64))
    missing: int = 0

    @classmethod
    def of(cls, examples: Iterable[Example], classes: int = 2) -> "LabelCounts":
        parts = (cls.among(each.y, int(each.missing.sum()), classes) for each in examples)
        return sum(parts, cls(np.zeros(classes, np.int64)))

    @classmethod
    def among(cls, labels: NDArray[np.int8], missing: int, classes: int = 2) -> "LabelCounts":
        """From some rows' labels, of which any that are UNLABELLED are passed over."""
        return cls(np.bincount(labels[labels != UNLABELLED], minlength=classes), missing)

    def __add__(self, other: "LabelCounts") -> "LabelCounts":
        return LabelCounts(self.by_class + other.by_class, self.missing + other.missing)

    @property
    def labelled(self) -> int:
        return int(self.by_class.sum())

    @property
    def labelled_share(self) -> float:
        return self.labelled / max(self.labelled + self.missing, 1)

    @property
    def base_rate(self) -> float:
        """The illicit share of the labels."""
        return int(self.by_class[1]) / max(self.labelled, 1)

    @property
    def is_sparse(self) -> bool:
        """Whether most rows have no label."""
        return self.missing > self.labelled

    @property
    def has_few_licit(self) -> bool:
        """Whether most rows have no label, and few are known to be licit."""
        licit_share = int(self.by_class[0]) / max(self.labelled + self.missing, 1)
        return self.is_sparse and licit_share < _FEW_LICIT
