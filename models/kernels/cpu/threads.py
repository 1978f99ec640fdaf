"""Runs a kernel over chunks of rows, on as many threads as torch has."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

_T = TypeVar("_T")


def map_chunks(kernel: Callable[..., _T], rows: int, chunk_size: int, *arguments: Any) -> list[_T]:
    """Call `kernel(start, stop, *arguments)` for chunks of at most `chunk_size` rows.

    The chunks do not depend on the number of threads, so neither does a sum of their results.
    """
    import torch  # which history has no other use for

    count, threads = -(-rows // chunk_size), torch.get_num_threads()

    def run(n: int) -> _T:
        return kernel(rows * n // count, rows * (n + 1) // count, *arguments)

    return list((_pool(threads).map if min(count, threads) > 1 else map)(run, range(count)))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "kernel")


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
