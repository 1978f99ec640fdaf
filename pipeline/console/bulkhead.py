"""Keeps one slow thing, such as an MLflow that hangs, from taking all of the server's threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import BoundedSemaphore

from werkzeug.exceptions import ServiceUnavailable


class Bulkhead:
    """Lets `width` requests wait for `what`, and tells any others to come back."""

    def __init__(self, what: str, width: int = 1) -> None:
        self._what, self._free = what, BoundedSemaphore(width)

    @contextmanager
    def taken(self) -> Iterator[None]:
        """Also a decorator."""
        if not self._free.acquire(blocking=False):
            message = f"Earlier requests are still waiting for {self._what}. Try again."
            raise ServiceUnavailable(message, retry_after=1)
        try:
            yield
        finally:
            self._free.release()
