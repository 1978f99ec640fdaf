"""Makes one shard serve the worker's active champion and challenger."""

import logging

from ..runtime.checkpointing import CheckpointedEngine
from ..scoring.model import Model
from .context import WorkerContext
from .model_warmer import ModelWarmer

log = logging.getLogger(__name__)


class ModelSwitcher:
    """Follows `ActiveModels` for one shard: it prepares a new model, warms it, and swaps it in.

    Before each poll the shard calls `refresh`, then `prepare` if that asks for it, then
    `switch_champion` and `switch_challenger`. The shard makes the commit that a switch needs.
    """

    def __init__(self, context: WorkerContext, checkpointed: CheckpointedEngine) -> None:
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
            self._checkpointed.prepare_for(challenger)
            self._engine.challenger = self._engine.warmed(challenger, alerts=False)

    def refresh(self) -> bool:
        """Read the active models. Return whether `prepare` must be called before a switch."""
        self._wanted_champion = self._active_models.champion
        self._wanted_challenger = self._active_models.challenger
        return bool(self._unprepared())

    def prepare(self) -> None:
        """Rebuild the state that new models need. Every closed window must have been published."""
        for model in self._unprepared():
            self._checkpointed.prepare_for(model)

    def switch_champion(self) -> Model | None:
        """Serve the wanted champion once it is warm. Return it if no commit names it yet."""
        checkpointed = self._checkpointed
        current = checkpointed.champion
        champion = self._champion_warmer.choose(current, self._wanted_champion, self._engine)
        checkpointed.serve(champion)
        return champion.model if champion and checkpointed.champion_changed else None

    def switch_challenger(self) -> None:
        """Score in shadow with the wanted challenger once it is warm, or with none."""
        engine = self._engine
        current = engine.challenger
        challenger = self._challenger_warmer.choose(current, self._wanted_challenger, engine)
        if challenger and challenger is not current:
            log.info("Model %s scores shard %d in shadow", challenger.model.version, engine.shard)
        engine.challenger = challenger

    def _unprepared(self) -> list[Model]:
        wanted = filter(None, (self._wanted_champion, self._wanted_challenger))
        return [model for model in wanted if not self._checkpointed.is_prepared_for(model)]
