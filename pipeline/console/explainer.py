"""Explanations for the pages: one at a time, since each may hold all of history in memory."""

from typing import TYPE_CHECKING

from .desk import Desk
from .lane import Lane
from .reader import Row

if TYPE_CHECKING:
    from ..explaining.explanation import Explanation
    from ..explaining.recall import Recall

_REMEMBERED = 1_000


class Explainer:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._lane = desk, Lane("an explanation")
        self._recall: Recall | None = None
        self._done: dict[int, Explanation] = {}

    def explain(self, alert: Row) -> "Explanation":
        if done := self._done.get(alert["n"]):
            return done
        with self._lane.taken():
            from ..explaining.explanation import explain  # which brings torch
            from ..explaining.recall import Recall

            desk = self._desk
            self._recall = self._recall or Recall(
                desk.archive, desk.config, lambda version: desk.registry().load(version)
            )
            if len(self._done) >= _REMEMBERED:
                del self._done[next(iter(self._done))]
            self._done[alert["n"]] = done = explain(self._recall, alert)
            return done
