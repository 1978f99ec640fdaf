"""A quotient of decayed counts, which may have decayed to nothing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.core.jit import inline

# Decayed counts below this are rounding error, or too old to say anything.
_NEGLIGIBLE = 1e-5


def ratio(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[Any]:
    """`part / whole`, or NaN where `whole` is next to nothing."""
    return part / np.where(whole > _NEGLIGIBLE, whole, np.nan)


@inline
def ratio_of_two(part: Any, whole: Any) -> Any:
    """`ratio` of two float32s, within a kernel."""
    return part / whole if whole > np.float32(_NEGLIGIBLE) else np.float32(np.nan)
