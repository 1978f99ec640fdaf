"""Settings of the memory allocators that make a worker smaller and faster, where there is glibc."""

import ctypes
import os
import platform

_MALLOC_OPTIONS = {
    -8: 1,  # M_ARENA_MAX
    -3: 32 << 20,  # M_MMAP_THRESHOLD, at its highest
    -1: 256 << 20,  # M_TRIM_THRESHOLD
}


def share_one_heap() -> None:
    """Have all threads, NumPy and Arrow reuse the memory that any of them has freed.

    Otherwise each keeps a peak of its own, and every window's arrays are fresh pages to be zeroed.
    This must come before Arrow is imported, and before any thread is started.
    """
    if glibc := _glibc():
        for option, value in _MALLOC_OPTIONS.items():
            glibc.mallopt(option, value)
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def release_free_memory() -> None:
    """Return freed memory to the system, rather than keep it for reuse."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    if glibc := _glibc():
        glibc.malloc_trim(0)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
