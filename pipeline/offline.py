"""The engine over a source, with no broker."""

from collections.abc import Iterator

from ..streams.sources.source import Source
from .config.config import Config
from .engine import Engine, Outcome
from .model import Model
from .serving import Serving


def score(source: Source, config: Config, model: Model) -> Iterator[Outcome]:
    """Score from an empty history, and keep nothing."""
    engine = Engine(config.featuriser, config.window.max_edges, serving=Serving(model))
    span = source.span(config.spec)
    for window in source.windows(config.spec):
        if window.index < span.stop:
            yield engine.step(window)
