"""Gets a model ready for a shard, while the shard goes on scoring with the one that it has."""

import asyncio
from collections.abc import Sequence

from ..model import Model
from ..serving import Serving, Sketch


class Understudy:
    def __init__(self, *, alerts: bool) -> None:
        self._alerts = alerts
        self._model: Model | None = None
        self._warming: asyncio.Task[Serving] | None = None

    @property
    def busy(self) -> bool:
        return self._warming is not None

    def choose(
        self, current: Serving | None, wanted: Model | None, recent: Sequence[Sketch]
    ) -> Serving | None:
        """What is to score the next window: `current`, until `wanted` is warm."""
        if wanted is None or (current and current.model is wanted):
            self._warming = None
            return current if wanted else None
        if self._warming is None or wanted is not self._model:
            warming = asyncio.to_thread(Serving(wanted, self._alerts).warm, list(recent))
            self._model, self._warming = wanted, asyncio.create_task(warming)
        if not self._warming.done():
            return current
        warm, self._warming = self._warming.result(), None
        return warm.warm(recent)  # through any window that has closed meanwhile
