"""Makes the decider score with the champion's arrival model, once history has what that needs."""

import logging
from collections.abc import Collection

import numpy as np

from ...streams.records import columns
from ...streams.serde.decoding import DecodedEdge
from ..config.aggregate_definition import AggregateDefinition
from ..config.config import Config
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
    """Follows `ActiveModels.champion`. A request gets the old model or the new, with no wait."""

    def __init__(self, config: Config, active: ActiveModels, decider: Decider) -> None:
        self._config, self._active, self._decider = config, active, decider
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
        if wanted is not self._decider.model and (
            not wanted or set(wanted.state_names) <= set(components)
        ):
            with self._decider.lock:
                self._decider.model = wanted
            if wanted:
                log.info("Deciding with model %s", wanted.model.version)

    def _prepare(self) -> None:
        if (champion := self._active.champion) is self._champion or champion is None:
            return
        self._champion, arrival = champion, champion.at_arrival()
        if arrival is None:
            log.warning(
                "Model %s has no arrival model, so the rules alone decide. Retrain",
                champion.version,
            )
            self._wanted = None
            return
        try:
            model = ArrivalModel(arrival, self._config)
            self._rehearse(model)
        except Exception:  # whatever it is, the model in service must go on
            log.exception("Model %s cannot decide, and is not taken up", champion.version)
        else:
            self._wanted = model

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
                decided = decide(arrivals, model, Policy())
                if model:
                    model.reasons(arrivals, decided.inputs, np.arange(len(decided.scores)))
