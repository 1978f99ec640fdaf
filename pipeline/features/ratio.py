"""A quotient of decayed counts, which may have decayed to nothing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Decayed counts below this are rounding error, or too old to say anything.
_NEGLIGIBLE = 1e-5


def ratio(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[Any]:
    """`part / whole`, or NaN where `whole` is next to nothing."""
    return part / np.where(whole > _NEGLIGIBLE, whole, np.nan)
