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
