"""When a window is old enough for its labels to be complete.

Frauds take time to be reported, so a young window looks cleaner than it is.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..config import Config


@dataclass(frozen=True, slots=True)
class Maturity:
    """The settings `labels.mature_after` and `labels.unlabelled`.

    Attributes:
        windows: A window is mature once so many more have ended.
        presume_licit: Whether a row of a mature window that has no label counts as licit.
    """

    windows: int = 0
    presume_licit: bool = False

    @classmethod
    def of(cls, config: Config) -> Self:
        windows = config.spec.count(config.labels.maturity_ticks(config.axis))
        return cls(windows, config.labels.presumes_licit)

    def is_mature(self, window: int | NDArray[np.int64], now: int) -> Any:
        """Whether a window, or each of an array, is mature. `now` is the first yet to end."""
        return window + self.windows < now


def horizon_warning(config: Config) -> str | None:
    """A warning if edges' labels are waited for longer than history remembers those edges."""
    if config.stream.task != "edge":  # an account's label enters history however late it is
        return None
    if Maturity.of(config).windows <= config.history_config.label_horizon:
        return None
    return (
        f"labels.mature_after ({config.labels.mature_after}) is longer than history.label_horizon "
        f"({config.history.label_horizon}). A label that comes between the two trains the model, "
        "but never enters its accounts' history. Shorten the first, or lengthen the second, which "
        "takes a new stream and a new model."
    )
