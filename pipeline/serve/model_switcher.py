"""Makes the decider score with the champion's arrival model, once history has what that needs."""

import logging
import math
from collections.abc import Collection

from ...streams.errors import StorageError
from ...streams.records import columns
from ...streams.serde.decoding import DecodedEdge
from ..archive.archive import Archive
from ..config.aggregate_definition import AggregateDefinition
from ..config.config import Config
from ..features.catalog import arrival_set_for
from ..registry.watcher import NO_CHAMPION
from ..scoring.active_models import ActiveModels
from ..scoring.arrival import ArrivalModel, decide
from ..scoring.history import History
from ..scoring.live_history import LiveHistory
from ..scoring.model import Model
from ..scoring.policy import Policy
from ..state.aggregates.component import component_for
from ..state.memory.component import GraphMemory
from .decider import Decider

log = logging.getLogger(__name__)


class ModelSwitcher:
    """Follows `ActiveModels.champion`. A request gets the old model or the new, with no wait.

    The model in service is only ever replaced by another.
    """

    def __init__(
        self, config: Config, active: ActiveModels, decider: Decider, archive: Archive
    ) -> None:
        self._config, self._active, self._decider, self._archive = config, active, decider, archive
        self._expects_model = arrival_set_for(config) is not None and not config.serve.rules_only
        self._had_model: bool | None = None  # by the archive, once MLflow has named no champion
        self._failure = ""
        self._champion: Model | None = None
        self._wanted: ArrivalModel | None = None
        aggregates: Collection[AggregateDefinition] = config.aggregate_definitions.values()
        self._of_config = {GraphMemory.name, *(component_for(each).name for each in aggregates)}
        self._rehearse(None)
        self._prepare()

    def needed(self) -> set[str]:
        """The state components of the config, the rules, and the models now and next in service."""
        models = filter(None, (self._wanted, self._decider.model))
        of_models = (name for each in models for name in each.state_names)
        return {*self._of_config, *self._active.policy.state_names, *of_models}

    def switch(self, components: Collection[str]) -> None:
        """Prepare any new champion, and serve it if history's `components` are enough for it."""
        self._prepare()
        wanted = self._wanted
        if wanted and wanted is not self._decider.model and {*wanted.state_names} <= {*components}:
            with self._decider.lock:
                self._decider.model = wanted
            log.info("Deciding with model %s", wanted.model.version)

    def trouble(self) -> str:
        """Why the decider lacks the champion's model, or "" if it has it or is to have none."""
        active, model = self._active, self._decider.model
        has_heard = active.confirmed_s > -math.inf  # read first, as the watcher sets it last
        if not (model or self._expects_model):
            return ""
        if (cause := active.refusal or self._failure) or model or self._had_model is False:
            return cause
        if active.champion:
            return f"History is being built for model version {active.champion.version}."
        if not has_heard:
            return "MLflow has yet to say whether there is a champion. Check storage.mlflow."
        return self._scored_before()

    def _scored_before(self) -> str:
        """An empty registry may be the wrong one. The archive shows whether there was a model."""
        if self._had_model is None:
            try:
                commits = [shard.last() for shard in self._archive.shards()]
            except StorageError as error:
                return str(error)
            self._had_model = any(each and each.scoring for each in commits)
        return NO_CHAMPION if self._had_model else ""

    def _prepare(self) -> None:
        if (champion := self._active.champion) is self._champion or champion is None:
            return
        self._champion = champion
        try:
            model = ArrivalModel(champion.require_arrival(), self._config)
            self._rehearse(model)
        except Exception as error:  # whatever it is, the model in service must go on
            log.exception("Model %s cannot decide, and is not taken up", champion.version)
            self._failure = f"Model version {champion.version} cannot decide: {error!r}"
        else:
            self._wanted, self._failure = model, ""

    def _rehearse(self, model: ArrivalModel | None) -> None:
        """Decide on made-up edges in an empty history, so that no request waits for a compiler."""
        settings, names = self._config.history_config, self._config.edge_features
        components = {*self._of_config, *(model.state_names if model else ())}
        history = LiveHistory(History(settings, "edge", components), settings)
        own = [[None] * len(each) for each in (names.numbers, names.categories, names.links)]
        edges = [DecodedEdge(str(n), "a", "b", 2 * n, 1.0, *own) for n in range(4)]
        history.add_labels(
            columns.build("labels", kind=["edge"], id=["0"], label=[1], known_at=[1])
        )
        for part in (edges[:1], edges[1:]):
            for arrivals in history.arrive(part):
                decide(arrivals, model, Policy())
                if model:
                    model.reasons(arrivals, model.score(arrivals)[1], [*range(len(arrivals.edges))])
