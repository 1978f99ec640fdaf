"""Makes one shard serve the active champion and challenger. A new model is warmed in a thread."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from ...checkpoints import CheckpointedEngine
from ...engine import Engine, Model, ModelFailure, ServedModel
from ..operations import Role
from .process import WorkerContext

log = logging.getLogger(__name__)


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


class ModelSwitcher:
    """Follows `ActiveModels` for one shard: it prepares a new model, warms it, and swaps it in.

    Before each poll the shard calls `refresh`, then `prepare` if that asks for it, then
    `switch_champion` and `switch_challenger`. The shard makes the commit that a switch needs.

    A model that fails on the way is dropped, and the current champion goes on.
    """

    def __init__(self, context: WorkerContext, checkpointed: CheckpointedEngine) -> None:
        self._context = context
        self._active_models = context.active_models
        self._checkpointed = checkpointed
        self._engine = checkpointed.engine
        self._champion_warmer = ModelWarmer(alerts=True)
        self._challenger_warmer = ModelWarmer(alerts=False)
        self._wanted_champion: Model | None = None
        self._wanted_challenger: Model | None = None

    @property
    def busy(self) -> bool:
        """Whether a model is on its way into service."""
        return self._champion_warmer.busy or self._challenger_warmer.busy

    def start_challenger(self) -> None:
        """Warm the challenger at once, so that it misses no window after a recovery."""
        self.refresh()
        if challenger := self._wanted_challenger:
            with self._dropping_on_failure("challenger"):
                self._checkpointed.prepare_for(challenger)
                self._engine.challenger = self._engine.warmed(challenger, alerts=False)

    def refresh(self) -> bool:
        """Read the active models. Return whether `prepare` must be called before a switch."""
        active_models = self._active_models
        self._wanted_champion = active_models.unless_failed(active_models.champion)
        self._wanted_challenger = None
        if self._engine.champion:  # not while windows are collected, or the backlog is scored
            self._wanted_challenger = active_models.unless_failed(active_models.challenger)
        return bool(self._unprepared())

    def prepare(self) -> None:
        """Rebuild the state that new models need. Every closed window must have been published."""
        for model in self._unprepared():
            role = "champion" if model is self._wanted_champion else "challenger"
            with self._dropping_on_failure(role):
                self._checkpointed.prepare_for(model)

    def switch_champion(self) -> Model | None:
        """Serve the wanted champion once it is warm. Return it if no commit names it yet."""
        checkpointed = self._checkpointed
        current = checkpointed.champion
        wanted = self._wanted_champion or (current and current.model)
        with self._dropping_on_failure("champion"):
            checkpointed.serve(self._champion_warmer.choose(current, wanted, self._engine))
        if not (checkpointed.champion and checkpointed.champion_changed):
            return None
        self._active_models.in_service = checkpointed.champion.model
        return checkpointed.champion.model

    def switch_challenger(self) -> None:
        """Score in shadow with the wanted challenger once it is warm, or with none."""
        engine = self._engine
        current = engine.challenger
        challenger = None
        with self._dropping_on_failure("challenger"):
            challenger = self._challenger_warmer.choose(current, self._wanted_challenger, engine)
        if challenger and challenger is not current:
            log.info("Model %s scores shard %d in shadow", challenger.model.version, engine.shard)
        engine.challenger = challenger

    def drop(self, failure: ModelFailure, role: Role) -> None:
        """Report a model that has failed on this shard, and stop wanting it."""
        report_failure(self._context, failure, role)
        if role == "champion":
            self._wanted_champion = None
        else:
            self._wanted_challenger = None

    @contextmanager
    def _dropping_on_failure(self, role: Role) -> Iterator[None]:
        try:
            yield
        except ModelFailure as failure:
            self.drop(failure, role)

    def _unprepared(self) -> list[Model]:
        wanted = filter(None, (self._wanted_champion, self._wanted_challenger))
        return [model for model in wanted if not self._checkpointed.is_prepared_for(model)]


def report_failure(context: WorkerContext, failure: ModelFailure, role: Role) -> None:
    """Log and count a model's failure, and record it for the other shards and for MLflow."""
    context.active_models.failures[failure.version] = str(failure)
    context.metrics.record_model_failure(role)
    log.error(
        "Dropped model version %s as the %s, and going on without it. %s",
        failure.version,
        role,
        failure,
        exc_info=failure.__cause__,
    )
