"""Simulates a worker and a trainer with no broker: they take turns, a window at a time."""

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
    """Stream a source into the home's archive, starting with the registry's champion.

    A job takes no event time: a model that it promotes scores the very next window.

    Yields:
        The contents of each commit.
    """
    first = registry.champion()
    archive = Archive(home.archive_uri(config), config.axis)
    stream = Backfill(archive, config, first, alerts=True, windows_at_once=1)
    checkpointed, engine = stream.checkpointed, stream.checkpointed.engine

    def served(
        current: ServedModel | None, version: str | None, *, alerts: bool
    ) -> ServedModel | None:
        """Load and warm a model version, unless `current` is that version already."""
        if version is None or (current and current.model.version == version):
            return current if version else None
        checkpointed.prepare_for(model := registry.load(version))
        return engine.warmed(model, alerts=alerts)

    for pending in stream.run(source, close_all=True):
        yield pending
        # The first model has seen labels up to the end of the window after its own.
        if (
            pending.results
            and pending.results[-1].window.index >= first.metadata.fitted.stop
            and trainer.step()
        ):
            aliases = registry.aliases()
            checkpointed.serve(served(checkpointed.champion, aliases[CHAMPION], alerts=True))
            engine.challenger = served(engine.challenger, aliases.get(CHALLENGER), alerts=False)
