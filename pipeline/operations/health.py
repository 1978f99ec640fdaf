"""A worker's liveness and readiness, which the worker updates and the probes read."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

Phase = Literal["starting", "recovering", "collecting", "scoring", "standby", "waiting"]

_SILENT_S = 15  # a fetch returns several times a second, even with nothing in it
_STUCK_S = 15 * 60


class Health:
    """The phase that a worker is in, and when it last made progress.

    Args:
        clock: Monotonic time, in seconds.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.phase: Phase = "starting"
        self._clock = clock
        self._progressed_at_s = clock()
        self._busy = False

    @contextmanager
    def step(self, phase: Phase) -> Iterator[None]:
        """Mark one unit of progress: a recovery, or the processing of one poll."""
        self.phase = phase
        self._progressed_at_s = self._clock()
        self._busy = True
        try:
            yield
        finally:
            self._progressed_at_s = self._clock()
            self._busy = False

    def why_dead(self) -> str | None:
        """Why the worker needs a restart, or None. A short outage of Kafka is no such reason."""
        if (
            self.phase != "standby"
            and (stuck_s := self._clock() - self._progressed_at_s) > _STUCK_S
        ):
            return f"It has made no progress for {stuck_s / 60:.0f} minutes, while {self.phase}."
        return None

    def why_not_ready(self) -> str | None:
        """Why the worker is not ready, or None. A standby is ready, so rolling updates go on."""
        if self.phase in ("starting", "recovering"):
            return f"It is {self.phase}."
        if self.phase == "waiting":
            return "It is waiting for the Schema Registry or the archive's store. See its log."
        silent_s = self._clock() - self._progressed_at_s
        if self.phase != "standby" and not self._busy and silent_s > _SILENT_S:
            return f"Kafka has not answered for {silent_s:.0f} s."
        return self.why_dead()
