"""Explanations for the pages: one at a time, since each may hold all of history in memory."""

from typing import TYPE_CHECKING

from .bulkhead import Bulkhead
from .context import AppContext
from .sql import Row

if TYPE_CHECKING:
    from ..explain.explanation import Explanation
    from ..explain.reconstruction import ScoreReconstructor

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
            from ..explain.explanation import explain
            from ..explain.reconstruction import ScoreReconstructor

            context = self._context
            self._reconstructor = self._reconstructor or ScoreReconstructor(
                context.archive, context.config, lambda version: context.registry().load(version)
            )
            if len(self._cache) >= _CACHE_SIZE:
                del self._cache[next(iter(self._cache))]
            self._cache[alert["n"]] = done = explain(self._reconstructor, alert)
            return done
