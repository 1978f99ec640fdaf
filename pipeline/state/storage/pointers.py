"""Pointers to 64-bit words, for kernels.

A table has any number of layers, and Numba compiles a kernel anew for each length of a tuple. So a
kernel is given one address, at which it finds those of the layers.
"""

import mmap
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ....models.core import inline

Address = Any  # an int64
Pointer = Any  # to be indexed like an array, with no bounds

WORD = 8  # bytes
# Every row begins with its key, and the window in which it was last seen.
KEY, SEEN = 0, 1


def _words_at(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(types.int64), build


def _prefetch(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), *map(int32, (0, 3, 1))])
        return context.get_dummy_value()

    return types.void(types.int64), build


words_at: Any = intrinsic(_words_at)  # the `Pointer` to an `Address`
prefetch: Any = intrinsic(_prefetch)  # has an address on its way to the cache. It never faults.

_mincore: Any = types.ExternalFunction("mincore", types.intc(types.intp, types.intp, types.intp))
_madvise: Any = types.ExternalFunction("madvise", types.intc(types.intp, types.intp, types.intc))
_PAGE, _WILL_NEED = mmap.PAGESIZE, mmap.MADV_WILLNEED


@inline
def is_on_disk(address: Address, spare: Address) -> bool:
    """Whether reading a mapped file's address would wait for the disk. `spare` is overwritten."""
    return _mincore(address & -_PAGE, 1, spare) == 0 and words_at(spare)[0] & 1 == 0


@inline
def read_ahead(start: Address, end: Address) -> None:
    """Have a part of a mapped file on its way from the disk."""
    _madvise(start & -_PAGE, end - (start & -_PAGE), _WILL_NEED)
