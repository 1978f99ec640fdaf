"""Frauds are reported sooner than the rest can be presumed licit, so young windows mislead."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...models.core.snapshot import UNLABELLED
from ..config.config import Config


@dataclass(frozen=True, slots=True)
class Maturity:
    """A window is mature once `windows` more have ended. `now` is the first that has not."""

    windows: int = 0
    presume_licit: bool = False

    @classmethod
    def of(cls, config: Config) -> Self:
        windows = config.spec.count(config.labels.maturity_ticks(config.axis))
        return cls(windows, config.labels.unlabelled == "licit")

    def is_mature(self, window: int | NDArray[np.int64], now: int) -> Any:
        return window + self.windows < now

    def settle(
        self, labels: NDArray[np.int8], window: int | NDArray[np.int64], now: int
    ) -> NDArray[np.int8]:
        """The labels by which to fit or judge rows that were scored in `window`."""
        if self.presume_licit:
            labels = np.where(labels == UNLABELLED, np.int8(0), labels)
        return np.where(self.is_mature(window, now), labels, np.int8(UNLABELLED))
