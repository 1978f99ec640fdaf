"""Warms a new model up in a thread, while the shard goes on scoring with its current model."""

import asyncio

from ..scoring.active_models import ServedModel
from ..scoring.engine import Engine
from ..scoring.model import Model


class ModelWarmer:
    """The background warm-up of one role, champion or challenger, on one shard.

    Args:
        alerts: Whether the scores of a model in this role may alert.
    """

    def __init__(self, *, alerts: bool) -> None:
        self._alerts = alerts
        self._model: Model | None = None
        self._task: asyncio.Task[ServedModel] | None = None

    @property
    def busy(self) -> bool:
        """Whether a model is being warmed, or is warm and has not been handed out yet."""
        return self._task is not None

    def choose(
        self, current: ServedModel | None, wanted: Model | None, engine: Engine
    ) -> ServedModel | None:
        """Return the model that is to score the next window: `current`, until `wanted` is warm.

        Raises:
            ModelFailure: If `wanted` cannot be warmed.
        """
        if wanted is None or (current and _is_same(current.model, wanted)):
            self._task = None
            return current if wanted else None
        samples = engine.samples_of(wanted.feature_set)
        if self._task is None or wanted is not self._model:
            warming = asyncio.to_thread(ServedModel(wanted, self._alerts).warm, list(samples))
            self._model = wanted
            self._task = asyncio.create_task(warming)
            self._task.add_done_callback(_retrieve_error)
        if not self._task.done():
            return current
        task = self._task
        self._task = None
        return task.result().warm_and_try(samples)  # windows may have closed meanwhile


def _is_same(first: Model, second: Model) -> bool:
    """A rollback loads the model in service again, and that model must keep its state."""
    return (first.version, first.digest) == (second.version, second.digest)


def _retrieve_error(task: asyncio.Task[ServedModel]) -> None:
    """Keep asyncio from logging the error of a warm-up that is no longer wanted."""
    if not task.cancelled():
        task.exception()
