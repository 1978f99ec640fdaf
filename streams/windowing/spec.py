"""The boundaries of the windows."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_Ticks = TypeVar("_Ticks", int, NDArray[np.int64])

# NEVER is before every time and every window, and FOREVER is after them all. Both are far enough
# from int64's limits to do sums with.
NEVER = -(2**62)
FOREVER = 2**62


@dataclass(frozen=True, slots=True)
class WindowSpec:
    """Tumbling windows, in ticks: window `k` is `[origin + k·length, origin + (k+1)·length)`.

    A window stays open until the watermark is `grace` past its end.
    """

    length: int
    origin: int = 0
    grace: int = 0

    def index(self, time: _Ticks) -> _Ticks:
        """The window that contains a time."""
        return (time - self.origin) // self.length

    def start(self, window: int) -> int:
        return self.origin + window * self.length

    def first_open(self, watermark: _Ticks) -> _Ticks:
        """The oldest window whose end plus grace `watermark` has not reached."""
        return self.index(watermark - self.grace)

    def next_close(self, watermark: int) -> int:
        """The lowest watermark that closes one more window than `watermark` does."""
        return self.start(self.first_open(watermark) + 1) + self.grace

    def count(self, span: int) -> int:
        """The number of windows that it takes to cover `span` ticks."""
        return -(-span // self.length)
