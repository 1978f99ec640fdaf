"""Times several functions side by side."""

import time
from collections.abc import Callable, Mapping
from statistics import median


def median_seconds(functions: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Each function's median time in seconds. A function must wait for its device to finish.

    The functions take turns, so a busy moment slows all alike. A first round, in which kernels
    compile, is not counted.
    """
    seconds: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(1 + repeats):
        for name, run in functions.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return {name: median(each[1:]) for name, each in seconds.items()}
