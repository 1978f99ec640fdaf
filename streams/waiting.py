"""Waiting for a condition, working in the background, and outlasting an outage."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import TypeVar

import tenacity

_T = TypeVar("_T")


def wait_until(condition: Callable[[], _T], every_s: float, within_s: float = math.inf) -> _T:
    """Call `condition` until its result is true or the time is up, and return its last result."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda result: not result),
        wait=tenacity.wait_fixed(every_s),
        stop=tenacity.stop_after_delay(within_s),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(condition)


@contextmanager
def in_background(
    name: str, run: Callable[[Event], object], *, join_s: float | None = None
) -> Iterator[None]:
    """Call `run` in a thread, with an event that is set when the block ends.

    The block's end then waits for the thread: for `join_s` at most, if that is given.
    """
    stop = Event()
    thread = Thread(target=run, args=(stop,), name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(join_s)


class Interval:
    """A timer for a chore that a busy loop does now and then. With `at_once`, it starts due."""

    def __init__(self, every_s: float, *, at_once: bool = False) -> None:
        self._every_s = every_s
        self._due_s = -math.inf if at_once else time.monotonic() + every_s

    def is_due(self) -> bool:
        """Whether the interval has passed. If so, the next one begins."""
        if is_due := (now_s := time.monotonic()) >= self._due_s:
            self._due_s = now_s + self._every_s
        return is_due


class Outage:
    """A context for each attempt at something that may be away. It swallows the `errors`.

    An outage is logged when it begins and when it ends, however many attempts fail in between.

        outage = Outage(log, StorageError, "Decisions wait on disk.")
        while not stop.wait(5 if outage.error else 1):
            with outage:
                send()

    Args:
        meanwhile: A sentence that says what the outage means for the user.

    Attributes:
        error: What the last attempt raised, or None if it succeeded.
    """

    def __init__(
        self,
        log: logging.Logger,
        errors: type[Exception] | tuple[type[Exception], ...],
        meanwhile: str,
    ) -> None:
        self.error: Exception | None = None
        self._log, self._errors, self._meanwhile = log, errors, meanwhile

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if error is not None and not isinstance(error, self._errors):
            return False
        if error and not self.error:
            self._log.warning("%s %s", self._meanwhile, error)
        elif self.error and not error:
            self._log.info("This has ended: %s", self._meanwhile)
        self.error = error
        return True
