"""The engine over a recording, with no broker."""

from collections.abc import Iterator

from ..streams.sources.recording import Recording
from .config.config import Config
from .engine import Engine, Outcome
from .model import Model
from .serving import Serving


def score(recording: Recording, config: Config, model: Model) -> Iterator[Outcome]:
    """Score from an empty history, and keep nothing."""
    engine = Engine(Serving(config.featuriser, model, config.window.max_edges))
    span = recording.span(config.spec)
    for window in recording.windows(config.spec):
        if window.index in span:
            yield engine.step(window)
