"""Gets a model ready for a shard, while the shard goes on scoring with the one that it has."""

import asyncio

from ..scoring.active_models import ServedModel
from ..scoring.engine import Engine
from ..scoring.model import Model


class ModelWarmer:
    def __init__(self, *, alerts: bool) -> None:
        self._alerts = alerts
        self._model: Model | None = None
        self._warming: asyncio.Task[ServedModel] | None = None

    @property
    def busy(self) -> bool:
        return self._warming is not None

    def choose(
        self, current: ServedModel | None, wanted: Model | None, engine: Engine
    ) -> ServedModel | None:
        """What is to score the next window: `current`, until `wanted` is warm."""
        if wanted is None or (current and current.model is wanted):
            self._warming = None
            return current if wanted else None
        recent = engine.samples_of(wanted.feature_set)
        if self._warming is None or wanted is not self._model:
            warming = asyncio.to_thread(ServedModel(wanted, self._alerts).warm, list(recent))
            self._model, self._warming = wanted, asyncio.create_task(warming)
        if not self._warming.done():
            return current
        warm, self._warming = self._warming.result(), None
        return warm.warm(recent)  # through any window that has closed meanwhile
