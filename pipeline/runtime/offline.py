"""Scores a source with the engine alone: no broker, and no archive."""

from collections.abc import Iterator

from ...streams.datasets.source import Source
from ..config.config import Config
from ..scoring.active_models import ServedModel
from ..scoring.engine import Engine, WindowResult
from ..scoring.model import Model
from ..scoring.policy import Policy


def score(
    source: Source, config: Config, model: Model, policy: Policy | None = None
) -> Iterator[WindowResult]:
    """Each window's result, starting from an empty history."""
    engine = Engine(config, ServedModel(model), policy=policy)
    span = source.span(config.spec)
    for window in source.windows(config.spec):
        if window.index < span.stop:
            yield engine.step(window)


def has_actions(policy: Policy, model: Model) -> bool:
    """Whether rules or a threshold for blocking make a row's action worth a column."""
    points = [each.operating_point for each in (model.detector, model.arrival) if each]
    return bool(policy.rules) or any(each.block_threshold is not None for each in points)
