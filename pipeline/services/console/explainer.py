"""Explanations for the pages, and the bulkhead that keeps slow work from taking every thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import BoundedSemaphore
from typing import TYPE_CHECKING

from werkzeug.exceptions import ServiceUnavailable

from .backend import AppContext
from .queries import Row

if TYPE_CHECKING:
    from ...explain import Explanation, ScoreReconstructor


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


_CACHE_SIZE = 1_000


class Explainer:
    """Explains alerts, and caches the latest explanations."""

    def __init__(self, context: AppContext) -> None:
        self._context, self._bulkhead = context, Bulkhead("an explanation")
        self._reconstructor: ScoreReconstructor | None = None
        self._cache: dict[int, Explanation] = {}
        self._erasures = context.erasures

    def explain(self, alert: Row) -> "Explanation":
        if self._erasures != self._context.erasures:  # what is cached may name a forgotten account
            self._erasures, self._reconstructor, self._cache = self._context.erasures, None, {}
        if done := self._cache.get(alert["n"]):
            return done
        with self._bulkhead.slot():
            from ...explain import ScoreReconstructor, explain

            context = self._context
            self._reconstructor = self._reconstructor or ScoreReconstructor(
                context.archive, context.config, lambda version: context.registry().load(version)
            )
            if len(self._cache) >= _CACHE_SIZE:
                del self._cache[next(iter(self._cache))]
            self._cache[alert["n"]] = done = explain(self._reconstructor, alert)
            return done
