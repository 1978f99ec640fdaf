"""A row of floats as one value that Numba keeps in vector registers, and functions of it.

Left to itself, the compiler stores a row after every step, since it cannot know the row's width.
Here the width is part of the type, so kernels are compiled for each model's own. LLVM maps such
a vector to whatever the processor has: 64 floats are 8 registers under AVX2, and 16 under NEON.

Vectors have `+ - * /`, with each other and with numbers, and the functions below.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from ...core import inline

Vector = Any  # how kernels annotate them

_FLOAT, _INT, _INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_FLOATS_IN_A_CACHE_LINE = 16


class Width:
    """An integer argument that Numba treats as a constant, compiling a kernel for each value."""

    def __init__(self, lanes: int) -> None:
        self._lanes, self._numba_type_ = lanes, types.IntegerLiteral(lanes)

    def __int__(self) -> int:
        return self._lanes


class _VectorType(types.Type):
    """Numba's type for a vector of `lanes` floats."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector({lanes})")


@register_model(_VectorType)
class _Model(models.PrimitiveModel):
    """Tells Numba that a vector is an LLVM vector."""

    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.lanes))


def _operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that emits IR callable from kernels. `result` types it, from its arguments.

    It is given a builder, a vector for each vector, a `_Matrix` for each array, an int for each
    `Width`, and any other number as it is.
    """

    def register(emit: Callable[..., Any]) -> Any:
        def typed(_: Any, *arguments: Any) -> Any:
            def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
                values = zip(arguments, cgutils.unpack_tuple(builder, packed[0]), strict=True)
                made = emit(builder, *(_unwrap(context, builder, *each) for each in values))
                return context.get_dummy_value() if made is None else made

            return result(*arguments)(types.StarArgTuple.from_types(arguments)), generate

        typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(prefer_literal=True)(typed)

    return register


class _Matrix:
    """A C-ordered float32 matrix, as an operation's code generator sees it."""

    def __init__(self, builder: Any, array: Any) -> None:
        self._builder, self._array = builder, array

    def row(self, index: Any) -> Any:
        builder = self._builder
        index = ir.Constant(_INDEX, index) if isinstance(index, int) else index
        offset = builder.mul(index, builder.extract_value(self._array.shape, 1))
        return builder.gep(self._array.data, [offset])


def _unwrap(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        assert (kind.dtype, kind.ndim, kind.layout) == (types.float32, 2, "C")
        return _Matrix(builder, context.make_array(kind)(context, builder, value))
    if isinstance(kind, types.IntegerLiteral):
        return kind.literal_value
    if isinstance(kind, types.Number):
        wanted = types.int64 if isinstance(kind, types.Integer) else types.float32
        return context.cast(builder, value, kind, wanted)
    return value


_as_first = _operation(lambda first, *_: first)
_as_wide_as_last = _operation(lambda *each: _VectorType(each[-1].literal_value))
_for_effect = _operation(lambda *_: types.none)


@_as_wide_as_last
def load(builder: Any, matrix: _Matrix, row: Any, width: int) -> Any:
    """A matrix's row as a vector."""
    pointer = builder.bitcast(matrix.row(row), ir.VectorType(_FLOAT, width).as_pointer())
    return builder.load(pointer, align=4)


@_for_effect
def store(builder: Any, matrix: _Matrix, row: Any, v: Any) -> None:
    """Write a vector to a matrix's row."""
    builder.store(v, builder.bitcast(matrix.row(row), v.type.as_pointer()), align=4)


@_for_effect
def prefetch(builder: Any, matrix: _Matrix, row: Any, width: int) -> None:
    """Have a row on its way from memory before it is needed."""
    for lane in range(0, width, _FLOATS_IN_A_CACHE_LINE):
        line = builder.bitcast(builder.gep(matrix.row(row), [_INT(lane)]), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _INT(0), _INT(3), _INT(1))


@_as_wide_as_last
def full(builder: Any, number: Any, width: int) -> Any:
    """A vector with `number` in every lane."""
    return _splat(builder, number, width)


@_as_wide_as_last
def fold(builder: Any, v: Any, width: int) -> Any:
    """Lane `i` is the sum of the lanes `i`, `i + width`, `i + 2·width` and so on."""
    while (lanes := v.type.count) % (2 * width) == 0:
        halves = range(lanes // 2), range(lanes // 2, lanes)
        v = builder.fadd(*(_pick(builder, v, half) for half in halves))
    total = _pick(builder, v, range(width))
    for first in range(width, v.type.count, width):
        total = builder.fadd(total, _pick(builder, v, range(first, first + width)))
    return total


@_as_wide_as_last
def tile(builder: Any, v: Any, width: int) -> Any:
    """`v`, repeated until it has `width` lanes."""
    return _pick(builder, v, [lane % v.type.count for lane in range(width)])


@_as_first
def maximum(builder: Any, v: Any, other: Any) -> Any:
    """The greater of two in each lane. Where `v` is NaN, it is `other`."""
    other = _splat(builder, other, v.type.count)
    return builder.select(builder.fcmp_ordered(">", v, other), v, other)


@_as_first
def minimum(builder: Any, v: Any, other: Any) -> Any:
    """The lesser of two in each lane. Where `v` is NaN, it is `other`."""
    other = _splat(builder, other, v.type.count)
    return builder.select(builder.fcmp_ordered("<", v, other), v, other)


@_as_first
def at_least(builder: Any, v: Any, bound: Any, if_so: Any, if_not: Any) -> Any:
    """`if_so` in the lanes where `v` is at least `bound`, and `if_not` in the others."""
    holds = builder.fcmp_ordered(">=", v, _splat(builder, bound, v.type.count))
    return builder.select(holds, if_so, if_not)


@_as_first
def zero_if_nan(builder: Any, v: Any, judge: Any) -> Any:
    """`v`, with 0 wherever `judge` is NaN."""
    return builder.select(builder.fcmp_ordered("==", judge, judge), v, v.type(None))


@_as_first
def copysign(builder: Any, v: Any, sign: Any) -> Any:
    return _lanewise(builder, "copysign", v, sign)


@_as_first
def absolute(builder: Any, v: Any) -> Any:
    return _lanewise(builder, "fabs", v)


@_as_first
def sqrt(builder: Any, v: Any) -> Any:
    return _lanewise(builder, "sqrt", v)


@_as_first
def rint(builder: Any, v: Any) -> Any:
    return _lanewise(builder, "rint", v)


@_as_first
def exponent(builder: Any, v: Any) -> Any:
    """`⌊log₂ v⌋`, for positive `v`."""
    whole = ir.VectorType(_INT, v.type.count)
    biased = builder.lshr(builder.bitcast(v, whole), whole(23))
    return builder.sitofp(builder.sub(biased, whole(127)), v.type)


@_as_first
def power_of_two(builder: Any, v: Any) -> Any:
    """`2ᵛ`, for whole `v` from −126 to 127."""
    whole = ir.VectorType(_INT, v.type.count)
    biased = builder.add(builder.fptosi(v, whole), whole(127))
    return builder.bitcast(builder.shl(biased, whole(23)), v.type)


def _pick(builder: Any, v: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(v, v, ir.VectorType(_INT, len(lanes))(list(lanes)))


def _splat(builder: Any, value: Any, width: int) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    single = builder.insert_element(ir.VectorType(_FLOAT, 1)(None), value, _INT(0))
    return _pick(builder, single, [0] * width)


def _lanewise(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    return _call(builder, f"llvm.{name}.v{kind.count}f32", kind, *vectors)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _overload(symbol: Any, instruction: str) -> None:
    def result(left: Any, right: Any) -> Any:
        vectors = {each for each in (left, right) if not isinstance(each, types.Number)}
        return (
            kind if len(vectors) == 1 and isinstance(kind := vectors.pop(), _VectorType) else None
        )

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = (
            context.cast(builder, value, kind, types.float32)
            if isinstance(kind, types.Number)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        )
        lanes = signature.return_type.lanes
        # A product and a sum may become one instruction. Nothing else may be reordered.
        return getattr(builder, instruction)(
            *(_splat(builder, each, lanes) for each in operands), flags=["contract"]
        )

    type_callable(symbol)(lambda _: result)
    for kinds in (
        (_VectorType, _VectorType),
        (_VectorType, types.Number),
        (types.Number, _VectorType),
    ):
        lower_builtin(symbol, *kinds)(generate)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _overload(getattr(operator, _name), _instruction)
    _overload(getattr(operator, f"i{_name}"), _instruction)


# Functions of SIMD vectors. The elementary ones are Taylor series, good to float32's last bits. The
# C library's take one number at a time, and would cost more than all the matrix products.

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
