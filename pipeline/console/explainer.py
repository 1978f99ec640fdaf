"""Explanations for the pages: one at a time, since each may hold all of history in memory."""

from threading import Lock
from typing import TYPE_CHECKING

from .desk import Desk
from .index import Row

if TYPE_CHECKING:
    from ..explaining.explanation import Explanation
    from ..explaining.recall import Recall

_PATIENCE_S = 2
_REMEMBERED = 1_000


class Explainer:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._lock = desk, Lock()
        self._recall: Recall | None = None
        self._done: dict[int, Explanation] = {}

    def explain(self, alert: Row) -> "Explanation | None":
        """None while another is being worked out."""
        if (done := self._done.get(alert["n"])) or not self._lock.acquire(timeout=_PATIENCE_S):
            return done
        try:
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
        finally:
            self._lock.release()
