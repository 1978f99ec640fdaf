"""Decides on edges as they arrive: the arrival model, then the policy, then reasons."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...models.core import Rows
from ...models.scorers import ArrivalScorer
from ...streams.ingest.serde import DecodedEdge
from ..conditions import Name, Values, field_values_of
from ..config import AggregateDefinition, Config, split_feature_set_id
from ..features import LiveInputs, PastOnlyFeatures, feature_set_for
from .holds import reasons_to_hold
from .live_history import Arrivals
from .model import Model
from .policy import NO_MODEL, Policy, reaches_threshold
from .reasons import AlertReasons, Narrator
from .training_rows import optional_fields, optional_values


class ArrivalOutcome(NamedTuple):
    """What became of one edge.

    Attributes:
        action: The number of its `Action`.
        score: None with no model. Then there are no `inputs` either.
        inputs: The model's input, as float32.
    """

    action: int
    score: float | None
    rules: list[str]
    shadow_rules: list[str]
    reasons: AlertReasons
    inputs: bytes


class ArrivalModel:
    """An arrival model, with what it takes to score and to explain a few edges quickly.

    Args:
        model: From `Model.at_arrival`.
    """

    def __init__(self, model: Model, config: Config) -> None:
        scorer, self._point = model.detector.scorer, model.detector.operating_point
        base, aggregates = split_feature_set_id(model.feature_set)
        feature_set, features = (feature_set_for(config, id) for id in (model.feature_set, base))
        assert isinstance(scorer, ArrivalScorer) and isinstance(features, PastOnlyFeatures)
        self.model, self.thresholds, self._scorer = model, self._point.thresholds, scorer
        self.state_names, self._features = feature_set.state_names, features
        self._aggregates = list(aggregates.values())
        self._narrator = Narrator(feature_set, model.detector, config.reasons.per_alert)
        # Where the user has said which fields are required, the others may be absent.
        expected = () if config.edges.required else model.metadata.usual_fields
        fields = enumerate(optional_fields(config.edge_features))
        self._expected = [(n, name) for n, name in fields if name in expected]

    def lacks(self, edge: DecodedEdge) -> list[str]:
        """The fields that the model has never been without, and that this edge does not have."""
        values = optional_values(edge)
        return [name for n, name in self._expected if values[n] is None]

    def score(self, arrivals: Arrivals) -> tuple[NDArray[np.float64], Rows]:
        """Each edge's score, and the model's input."""
        batch, around = arrivals.batch, None
        if arrivals.suspicion and self.model.metadata.arrival_reads_suspicion:
            around = arrivals.suspicion.found_by(batch.src, batch.dst, batch.time, batch.amount)
        aggregates = [arrivals.aggregates[each] for each in self._aggregates]
        found = LiveInputs(batch, arrivals.measures, arrivals.profiles, around, aggregates)
        inputs = self._features.rows(found)
        return self._point.probabilities(self._scorer.logits_of(inputs)), inputs

    def reasons(self, arrivals: Arrivals, inputs: Rows, rows: list[int]) -> list[AlertReasons]:
        """The reasons of some rows of the model's `inputs`."""
        batch, inputs = arrivals.batch, inputs[rows]
        added = self._scorer.contributions(inputs, self.model.detector.typical, {}, 1)
        categories = [arrivals.edges[n].categories for n in rows]
        return self._narrator.reasons(inputs, added, (batch.src == batch.dst)[rows], categories)


def decide(arrivals: Arrivals, model: ArrivalModel | None, policy: Policy) -> list[ArrivalOutcome]:
    """Score some edges if there is a model, and decide on each."""
    count = len(arrivals.edges)
    if model:
        (scores, inputs), thresholds = model.score(arrivals), model.thresholds
    else:
        scores, inputs, thresholds = np.full(count, np.nan), np.empty((count, 0), "f4"), NO_MODEL
    values = _values(arrivals, scores)
    decisions = policy.decide(values, scores, thresholds, arrivals.confirmed)
    outcomes, flagged = [], []
    for row, action in enumerate(decisions.actions.tolist()):
        score = scores.item(row) if model else None
        rules, shadow_rules = policy.names(decisions, row)
        reasons = policy.reasons(decisions, values, row) if rules else []
        reasons += reasons_to_hold(*arrivals.confirmed[row].tolist()) if action else []
        outcomes.append(
            ArrivalOutcome(action, score, rules, shadow_rules, reasons, inputs[row].tobytes())
        )
        if action and reaches_threshold(scores[row], thresholds.review):
            flagged.append(row)
    if model and flagged:
        for row, of_model in zip(flagged, model.reasons(arrivals, inputs, flagged), strict=True):
            outcomes[row].reasons.extend(of_model)
    return outcomes


def _values(arrivals: Arrivals, scores: NDArray[np.float64]) -> Values:
    def read(name: Name) -> Any:
        source = name.source
        if isinstance(source, AggregateDefinition):
            return arrivals.aggregates[source]
        if source == "score":
            return scores
        return field_values_of(arrivals.edges, name)

    return Values(len(scores), read)
