"""Decorators that compile loops with Numba: free of the GIL, and cached on disk."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import is_jitted

_F = TypeVar("_F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}


def kernel(function: _F) -> _F:
    """Compile a function on its first call. No index is checked, so the caller must check all."""
    return _cached(function, _OPTIONS)


def inline(function: _F) -> _F:
    """Compile a helper that is inlined into kernels, and cannot be called from Python."""
    compiled: Any = numba.njit(**_OPTIONS | _INLINED)(function)
    return compiled


def in_place(function: _F) -> _F:
    """As `kernel`, for a function that neither allocates nor returns an array.

    It counts no references, which would otherwise cost more than a small helper's own work.
    """
    return _cached(function, _OPTIONS | {"_nrt": False})


def _cached(function: _F, options: dict[str, Any]) -> _F:
    # Numba's cache misses changes to what a kernel inlines: from the files beside it, and from
    # those beside the kernels that its module imports.
    used = (each.py_func for each in function.__globals__.values() if is_jitted(each))
    folders = sorted({Path(each.__code__.co_filename).parent for each in (function, *used)})
    function.__qualname__ += f"_{zlib.crc32(repr(list(map(_digest, folders))).encode()):08x}"
    compiled: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled.enable_caching()
    return compiled


@cache
def _digest(folder: Path) -> int:
    sources = map(Path.read_bytes, sorted(folder.glob("*.py")))
    return zlib.crc32(b"".join([__name__.encode(), *sources]))
