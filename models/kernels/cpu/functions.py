"""Functions of SIMD vectors. The elementary ones are Taylor series, good to float32's last bits.

The C library's take one number at a time, and would cost more than all the matrix products.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ...core.jit import inline
from .simd import (
    Vector,
    exponent,
    fold,
    load,
    maximum,
    minimum,
    power_of_two,
    rint,
    sqrt,
    tile,
)

Matrix = NDArray[np.float32]

# Each constant in two parts, of which the first has so few bits that its multiples are exact.
_LN2, _PI = 0.693359375, 3.140625
_LN2_REST, _PI_REST = math.log(2) - _LN2, math.pi - _PI

# Coefficients, highest power first.
_EXP = tuple(1 / math.factorial(k) for k in range(7, -1, -1))
_ATANH = tuple(1 / k for k in range(9, 0, -2))
_SIN = tuple((-1) ** (k // 2) / math.factorial(k) for k in range(13, 0, -2))
_COS = tuple((-1) ** (k // 2) / math.factorial(k) for k in range(12, -1, -2))


@inline
def _series(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    total = coefficients[0] * x + coefficients[1]
    for k in range(2, len(coefficients)):
        total = total * x + coefficients[k]
    return total


@inline
def exp(x: Vector) -> Vector:
    """`eˣ`, for `x ≤ 0`."""
    x = maximum(x, -87.0)
    n = rint(x * (1 / math.log(2)))
    return _series(x - n * _LN2 - n * _LN2_REST, _EXP) * power_of_two(n)


@inline
def log1p(x: Vector) -> Vector:
    """`ln(1 + x)` for `x ≥ 0`: with `1 + x = m·2ⁿ`, `n·ln 2 + 2·atanh((m − 1) / (m + 1))`."""
    n = minimum(exponent((x + 1.0) * math.sqrt(2)), 126.0)
    unit = power_of_two(0.0 - n)
    s = (x * unit + (unit - 1.0)) / (x * unit + (unit + 1.0))  # in this order, a tiny x survives
    return n * math.log(2) + 2.0 * s * _series(s * s, _ATANH)


@inline
def asinh(x: Vector) -> Vector:
    """`asinh x`, for `x ≥ 0`."""
    return log1p(x + (sqrt(x * x + 1.0) - 1.0))


@inline
def sin_cos(x: Vector) -> tuple[Vector, Vector]:
    n = rint(x * (1 / math.pi))
    x, odd = x - n * _PI - n * _PI_REST, n - 2.0 * rint(n * 0.5)
    sign = 1.0 - 2.0 * odd * odd
    return sign * x * _series(x * x, _SIN), sign * _series(x * x, _COS)


@inline
def leaky_relu(x: Vector) -> Vector:
    return maximum(x, 0.01 * x)


@inline
def layer_norm(x: Vector, width: int) -> Vector:
    x = x - tile(fold(x, 1) / width, width)
    return x * tile(1.0 / sqrt(fold(x * x, 1) / width + 1e-5), width)


@inline
def linear(x: Matrix, row: int, weights: Matrix, width: int) -> Vector:
    """One row of `x` through a dense layer, whose `weights` [inputs + 1, width] end in its bias."""
    inputs = len(weights) - 1
    total = load(weights, inputs, width)
    for k in range(inputs):
        total += x[row, k] * load(weights, k, width)
    return total
