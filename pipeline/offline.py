"""The engine over a recording, with no broker."""

from collections.abc import Iterator

from ..streams.columns import INPUTS
from ..streams.sources.recording import Recording
from ..streams.windows.intake import Progress
from ..streams.windows.windower import Windower
from .archive.archive import Archive
from .archive.journal import Journal
from .config.config import Config
from .engine import Engine, Outcome
from .model import Model


def score(recording: Recording, config: Config, model: Model) -> Iterator[Outcome]:
    """Score from an empty history, and keep nothing."""
    engine, span = Engine(config.featuriser, model), recording.span(config.spec)
    for window in recording.windows(config.spec):
        if window.index in span:
            yield engine.step(window)


def score_into(
    archive: Archive, recording: Recording, config: Config, model: Model
) -> list[Outcome]:
    """Fill an empty archive as a worker would, in one commit from which a worker can go on."""
    windower, journal = Windower(config.spec), Journal(archive, config, model)
    for kind in INPUTS:
        windower.add(kind, windower.place(kind, getattr(recording, kind)))
    outcomes = [
        journal.engine.step(each) for each in windower.close(recording.span(config.spec).stop)
    ]
    archive.publish(journal.stage(outcomes, [], Progress({}, windower.first_open), windower))
    return outcomes
