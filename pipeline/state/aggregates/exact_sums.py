"""Running sums in fixed point, from which a term can be taken out again without leaving a trace.

In floating point, (1e20 + 1) − 1e20 is 0, and such errors would pile up for as long as a stream
runs. Here a sum is `DIGITS` integers, of which the nth counts units of 2^(32n − 92). That spans
every number that an edge may hold, down to 2e-28. Nothing is carried between digits as terms come
and go, so 2³¹ terms fit.
"""

import numpy as np
from numpy.typing import NDArray

from ....models.core.jit import inline

DIGITS = 6
_BITS = 32
_UNITS = np.exp2(_BITS * np.arange(DIGITS) - 92.0)
_PER_UNIT = 1 / _UNITS

Digits = NDArray[np.int64]


@inline
def add(digits: Digits, term: float) -> None:
    """Add a term to a sum. Adding `-term` undoes that exactly."""
    for n in range(DIGITS - 1, -1, -1):
        digit = np.int64(term * _PER_UNIT[n])
        digits[n] += digit
        term -= digit * _UNITS[n]


@inline
def total(digits: Digits) -> float:
    """The sum as a float, which is within a rounding error of the true sum itself."""
    # Balanced digits, of at most 2³¹ either way, cannot cancel each other.
    value, carry = 0.0, np.int64(0)
    for n in range(DIGITS - 1):
        digit = digits[n] + carry
        carry = (digit + (1 << (_BITS - 1))) >> _BITS
        value += (digit - (carry << _BITS)) * _UNITS[n]
    return value + (digits[DIGITS - 1] + carry) * _UNITS[DIGITS - 1]
