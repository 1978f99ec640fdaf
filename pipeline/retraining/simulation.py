"""The whole loop with no broker: the engine and the trainer take turns, a window at a time."""

from collections.abc import Iterator

from ...streams.datasets.source import Source
from ..archive.archive import Archive
from ..config.config import Config
from ..config.home import Home
from ..registry.registry import CHALLENGER, CHAMPION, Registry
from ..runtime.backfill import Backfill
from ..runtime.pending_commit import PendingCommit
from ..scoring.active_models import ServedModel
from .trainer import Trainer


def simulate_stream(
    source: Source, home: Home, config: Config, registry: Registry, trainer: Trainer
) -> Iterator[PendingCommit]:
    """Yield each commit's work. A job takes no event time: its model scores the next window."""
    first = registry.champion()
    archive = Archive(home.archive_uri(config), config.axis)
    stream = Backfill(archive, config, first, alerts=True, windows_at_once=1)
    checkpointed, engine = stream.checkpointed, stream.checkpointed.engine

    def serving(
        current: ServedModel | None, version: str | None, alerts: bool
    ) -> ServedModel | None:
        if version is None or (current and current.model.version == version):
            return current if version else None
        checkpointed.prepare_for(model := registry.load(version))
        return engine.warmed(model, alerts=alerts)

    for work in stream.run(source, close_all=True):
        yield work
        # The first model has seen labels up to the end of the window after its own.
        if (
            work.results
            and work.results[-1].window.index >= first.metadata.windows[1]
            and trainer.step()
        ):
            aliases = registry.aliases()
            checkpointed.serve(serving(checkpointed.champion, aliases[CHAMPION], True))
            engine.challenger = serving(engine.challenger, aliases.get(CHALLENGER), False)
