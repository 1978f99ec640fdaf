"""Explanations for the pages: one at a time, since each may hold all of history in memory."""

from typing import TYPE_CHECKING

from .bulkhead import Bulkhead
from .context import AppContext
from .reader import Row

if TYPE_CHECKING:
    from ..explain.explanation import Explanation
    from ..explain.reconstruction import ScoreReconstructor

_REMEMBERED = 1_000


class Explainer:
    def __init__(self, desk: AppContext) -> None:
        self._desk, self._lane = desk, Bulkhead("an explanation")
        self._recall: ScoreReconstructor | None = None
        self._done: dict[int, Explanation] = {}

    def explain(self, alert: Row) -> "Explanation":
        if done := self._done.get(alert["n"]):
            return done
        with self._lane.taken():
            from ..explain.explanation import explain
            from ..explain.reconstruction import ScoreReconstructor

            desk = self._desk
            self._recall = self._recall or ScoreReconstructor(
                desk.archive, desk.config, lambda version: desk.registry().load(version)
            )
            if len(self._done) >= _REMEMBERED:
                del self._done[next(iter(self._done))]
            self._done[alert["n"]] = done = explain(self._recall, alert)
            return done
