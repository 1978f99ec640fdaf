"""Keeps one slow thing, such as an MLflow that hangs, from taking all of the server's threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import BoundedSemaphore

from werkzeug.exceptions import ServiceUnavailable


class Bulkhead:
    """Lets at most `limit` requests wait for one `resource`, and answers the others with a 503."""

    def __init__(self, resource: str, limit: int = 1) -> None:
        self._resource, self._free = resource, BoundedSemaphore(limit)

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Hold one of the slots, for a `with` block or a decorated function."""
        if not self._free.acquire(blocking=False):
            message = f"Earlier requests are still waiting for {self._resource}. Try again."
            raise ServiceUnavailable(message, retry_after=1)
        try:
            yield
        finally:
            self._free.release()
