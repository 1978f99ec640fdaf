"""Whether a worker is alive, and whether it is ready. The worker writes, and probes read."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

Phase = Literal["starting", "recovering", "collecting", "scoring", "standby"]

_SILENT_S = 15  # a fetch returns several times a second, even with nothing in it
_STUCK_S = 15 * 60


class Health:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.phase: Phase = "starting"
        self._clock, self._moved_s, self._busy = clock, clock(), False

    @contextmanager
    def step(self, phase: Phase) -> Iterator[None]:
        """A recovery, or the work on one fetch."""
        self.phase, self._moved_s, self._busy = phase, self._clock(), True
        try:
            yield
        finally:
            self._moved_s, self._busy = self._clock(), False

    def why_dead(self) -> str | None:
        """Only for what a restart may cure. A broker that is away for a while is not that."""
        if self.phase != "standby" and (still_s := self._clock() - self._moved_s) > _STUCK_S:
            return f"It has made no progress for {still_s / 60:.0f} minutes, while {self.phase}."
        return None

    def why_not_ready(self) -> str | None:
        """A standby is ready: it does its job, and a rolling update must not wait for it."""
        if self.phase in ("starting", "recovering"):
            return f"It is {self.phase}."
        silent_s = self._clock() - self._moved_s
        if self.phase != "standby" and not self._busy and silent_s > _SILENT_S:
            return f"Kafka has not answered for {silent_s:.0f} s."
        return self.why_dead()
