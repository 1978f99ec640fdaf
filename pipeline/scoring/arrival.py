"""Decides on edges as they arrive: the arrival model, then the policy, then reasons."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.core.snapshot import Rows
from ...models.scorers.trees import LowLatencyTrees
from ...streams.serde.decoding import DecodedEdge
from ..config.aggregate_definition import AggregateDefinition, EdgeField, split_feature_set_id
from ..config.config import Config
from ..features.catalog import feature_set_for
from ..features.own import OwnFields
from ..features.v2.past_only import PastOnlyFeatures
from .live_history import Arrivals
from .model import Model
from .policy import NO_MODEL, Action, Decisions, Policy, reaches_threshold
from .reasons import AlertReasons, Narrator
from .rules.names import Name, Values
from .usual_fields import lacking_in


@dataclass(frozen=True, slots=True)
class Decided:
    """What became of some `Arrivals`. With no model, the scores are NaN and there are no inputs."""

    scores: NDArray[np.float64]
    inputs: Rows
    decisions: Decisions
    reasons: list[AlertReasons]


class ArrivalModel:
    """An arrival model, with what it takes to score and to explain a few edges quickly.

    Args:
        model: From `Model.at_arrival`.
    """

    def __init__(self, model: Model, config: Config) -> None:
        trees, self._point = model.detector.scorer, model.detector.operating_point
        assert isinstance(trees, LowLatencyTrees)
        self.model, self.thresholds, self._forest = model, self._point.thresholds, trees.forest
        feature_set = feature_set_for(config, model.feature_set)
        self.state_names = feature_set.state_names
        self._features = PastOnlyFeatures(config.history_config, "edge")
        self._aggregates = list(split_feature_set_id(model.feature_set)[1].values())
        self._narrator = Narrator(feature_set, model.detector, config.reasons.per_alert)
        self._names = config.edge_features
        # Where the user has said which fields are required, the others may be absent.
        self._expected = set() if config.edges.required else set(model.metadata.usual_fields)

    def lacks(self, edge: DecodedEdge) -> list[str]:
        """The fields that the model has never been without, and that this edge does not have."""
        if not self._expected:
            return []
        return [each for each in lacking_in(edge, self._names) if each in self._expected]

    def score(self, arrivals: Arrivals) -> tuple[NDArray[np.float64], Rows]:
        """Each edge's score, and the model's input."""
        batch = arrivals.batch
        own = OwnFields(
            batch.time, batch.amount, batch.numbers, batch.buckets, batch.src == batch.dst
        )
        aggregates = [arrivals.aggregates[each] for each in self._aggregates]
        inputs = self._features.rows(own, arrivals.measures, aggregates)
        return self._point.probabilities(self._forest.logits(inputs)), inputs

    def reasons(
        self, arrivals: Arrivals, inputs: Rows, rows: NDArray[np.int64]
    ) -> list[AlertReasons]:
        """The reasons of some rows of the model's `inputs`."""
        batch, inputs = arrivals.batch, inputs[rows]
        added = self._forest.contributions(inputs)
        categories = [arrivals.edges[n].categories for n in rows]
        return self._narrator.reasons(inputs, added, (batch.src == batch.dst)[rows], categories)


def decide(arrivals: Arrivals, model: ArrivalModel | None, policy: Policy) -> Decided:
    """Score some edges if there is a model, and decide on them."""
    count = len(arrivals.edges)
    if model:
        (scores, inputs), thresholds = model.score(arrivals), model.thresholds
    else:
        scores, inputs, thresholds = (
            np.full(count, np.nan),
            np.empty((count, 0), np.float32),
            NO_MODEL,
        )
    values = _values(arrivals, scores)
    decisions = policy.decide(values, scores, thresholds)
    reasons = [policy.reasons(decisions, values, row) for row in range(count)]
    if model and decisions.actions.any():
        flagged = reaches_threshold(scores, thresholds.review) & (decisions.actions != Action.ALLOW)
        rows = np.flatnonzero(flagged)
        for row, of_model in zip(rows, model.reasons(arrivals, inputs, rows), strict=True):
            reasons[row] += of_model
    return Decided(scores, inputs, decisions, reasons)


def _values(arrivals: Arrivals, scores: NDArray[np.float64]) -> Values:
    def read(name: Name) -> Any:
        source = name.source
        if isinstance(source, AggregateDefinition):
            return arrivals.aggregates[source]
        if source == "score":
            return scores
        if not isinstance(source, EdgeField) or source.position is None:
            return [getattr(edge, str(source)) for edge in arrivals.edges]
        if name.kind == "text":
            return [getattr(edge, source.column)[source.position] for edge in arrivals.edges]
        return arrivals.batch.numbers[:, source.position]

    return Values(len(scores), read)
