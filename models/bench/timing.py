"""Times rivals side by side."""

import time
from collections.abc import Callable, Mapping
from statistics import median


def median_s(rivals: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """They take turns, so a busy moment slows all alike. The first round, which compiles, is not
    counted. Each must wait for its device."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(1 + repeats):
        for name, run in rivals.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return {name: median(each[1:]) for name, each in seconds.items()}
