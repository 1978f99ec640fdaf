"""Times consecutive stages."""

import time


class Stopwatch:
    """A timer whose `lap` adds the time since the last lap to a stage's total in `laps_ms`."""

    def __init__(self) -> None:
        self.laps_ms: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        last, self._last = self._last, time.perf_counter()
        self.laps_ms[stage] = round(self.laps_ms.get(stage, 0) + (self._last - last) * 1_000, 3)
