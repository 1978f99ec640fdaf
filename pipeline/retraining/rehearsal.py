"""The whole loop with no broker: the engine and the trainer take turns, a window at a time."""

from collections.abc import Iterator

from ...streams.sources.source import Source
from ..archive.archive import Archive
from ..archive.work import Work
from ..backfill import Backfill
from ..config.config import Config
from ..home import Home
from ..registry import CHALLENGER, CHAMPION, Registry
from ..serving import Serving
from .trainer import Trainer


def rehearse(
    source: Source, home: Home, config: Config, registry: Registry, trainer: Trainer
) -> Iterator[Work]:
    """Yield each commit's work. A job takes no event time: its model scores the next window."""
    first = registry.champion()
    archive = Archive(home.archive_uri(config), config.axis)
    stream = Backfill(archive, config, first, alerts=True, windows_at_once=1)
    journal, engine = stream.journal, stream.journal.engine

    def serving(current: Serving | None, version: str | None, alerts: bool) -> Serving | None:
        if version is None or (current and current.model.version == version):
            return current if version else None
        return Serving(registry.load(version), alerts).warm(engine.recent)

    for work in stream.run(source, close_all=True):
        yield work
        # The first model has seen labels up to the end of the window after its own.
        if (
            work.outcomes
            and work.outcomes[-1].seen.window.index >= first.card.windows[1]
            and trainer.step()
        ):
            aliases = registry.aliases()
            journal.serve(serving(journal.champion, aliases[CHAMPION], True))
            engine.shadow = serving(engine.shadow, aliases.get(CHALLENGER), False)
