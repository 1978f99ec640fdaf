"""Loads a source into the archive as a worker would have, so that a worker can go on from it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ...streams.datasets.source import Source
from ...streams.errors import ConfigError
from ...streams.records import columns
from ...streams.records.columns import INPUTS, TIME_COLUMN, Input
from ...streams.windowing.backfill_boundary import BackfillBoundary
from ...streams.windowing.intake import Progress
from ...streams.windowing.spec import FOREVER
from ...streams.windowing.windower import Window, Windower
from ..archive.archive import Archive
from ..config.config import Config
from ..labels.precedence import label_codes
from ..scoring.active_models import ServedModel
from ..scoring.model import Model
from ..state.keys import Keys, combine, hash_ids
from .checkpointing import CheckpointedEngine
from .codecs import encoder_for
from .pending_commit import PendingCommit

# Below every partition, so that of two edges with one id, the backfill's counts.
PARTITION = -1

_COMMIT_EVERY_ROWS = 500_000
_PAUSES_AMONG_EDGES = 1_000


@dataclass(slots=True)
class Loaded:
    """What a backfill has done.

    Attributes:
        waiting: The edges in windows that are still open.
        skipped: The rows that an earlier backfill had loaded, or had gone past.
    """

    windows: int = 0
    scores: int = 0
    duplicates: int = 0
    rejected: int = 0
    waiting: int = 0
    skipped: int = 0


class Backfill:
    """Steps a checkpointed engine through a source, and commits to the archive with no broker.

    It goes on from earlier backfills, so one that was cut short can simply be run again. The
    window of the last edge stays open, as it would in a worker, for the live topic to finish.

    Args:
        archive: The shard to fill. No worker may have written to it.
        config: The stream's settings.
        model: The model that scores the windows.
        alerts: Whether scores alert, as they do when a stream is simulated.
        windows_at_once: The most windows in a commit.
    """

    def __init__(
        self,
        archive: Archive,
        config: Config,
        model: Model,
        *,
        alerts: bool = False,
        windows_at_once: int = 200,
    ) -> None:
        self.loaded, self._windows_at_once = Loaded(), windows_at_once
        self._archive, self._config, last = archive, config, archive.last()
        if last and (last.progress.offsets or (last.rebuilt and last.in_backfill)):
            raise ConfigError(
                f"A worker has written to the archive at {archive}, and history cannot be put "
                "before what it has scored. Backfill a new stream, before its first worker starts."
            )
        self._encoder = encoder_for(config)
        self._earlier = last.progress if last else Progress({})
        self._windower = Windower(config.spec, self._earlier.first_open)
        self.checkpointed = CheckpointedEngine(archive, config, ServedModel(model, alerts))
        if last:
            self.checkpointed.resume(last, self._windower)
        self._waiting = {kind: _identities(kind, self._windower.open_rows(kind)) for kind in INPUTS}

    def run(self, source: Source, *, close_all: bool = False) -> Iterator[PendingCommit]:
        """Load a source, and yield each commit's contents. `close_all` leaves no window open."""
        spec, pending, rows = self._config.spec, PendingCommit(), 0
        span, start, recent = source.span(spec), FOREVER, np.empty(0, np.int64)
        for window in source.windows(spec):
            times = columns.array(window.edges, "time")
            recent = np.concatenate([recent, times])[-_PAUSES_AMONG_EDGES:]
            start = min(start, int(times.min(initial=FOREVER)))
            rows += self._add(window)
            if len(recent):
                self._close(spec.first_open(int(recent[-1])), pending)
            if rows >= _COMMIT_EVERY_ROWS or len(pending.results) >= self._windows_at_once:
                yield self._commit(pending, None)
                pending, rows = PendingCommit(), 0
        if not len(recent):
            raise ConfigError(f"{source.name} holds no edges to backfill.")
        if close_all:
            self._close(span.stop, pending)
        yield self._commit(pending, self._boundary(start, recent, own_ids=source.own_ids))

    def _add(self, window: Window) -> int:
        """Add a window's rows that no earlier backfill had. Return how many rows it has."""
        rows = sum(len(getattr(window, kind)) for kind in INPUTS)
        if window.index < self._earlier.first_open:
            self.loaded.skipped += rows
            return 0
        for kind in INPUTS:
            table: pa.Table = getattr(window, kind)
            if len(self._waiting[kind]):
                again = np.isin(_identities(kind, table), self._waiting[kind])
                table, self.loaded.skipped = (
                    table.filter(~again),
                    self.loaded.skipped + int(again.sum()),
                )
            origin = pa.array(np.full(len(table), PARTITION, np.int32))
            position = table.column_names.index("partition")
            self._windower.add(kind, table.set_column(position, "partition", origin))
        return rows

    def _close(self, before: int, pending: PendingCommit) -> None:
        for window in self._windower.close(before):
            pending.add(self.checkpointed.engine.step(window), "", self._encoder)

    def _boundary(self, start: int, recent: np.ndarray, *, own_ids: bool) -> BackfillBoundary:
        """Where all backfills so far end. `recent` are the times of this one's last edges."""
        end, pause = int(recent[-1]), int(np.diff(recent).max(initial=1))
        remembered = self._windower.first_open - self._config.history_config.label_horizon
        checkable_from = self._config.spec.start(remembered) if own_ids else end + 1
        boundary = BackfillBoundary(start, end, pause, checkable_from)
        if earlier := self._earlier.boundary:
            latest = boundary if end >= earlier.end else earlier
            checkable_from = max(checkable_from, earlier.checkable_from)
            boundary = replace(
                latest, start=min(start, earlier.start), checkable_from=checkable_from
            )
        return boundary

    def _commit(self, pending: PendingCommit, boundary: BackfillBoundary | None) -> PendingCommit:
        """Only the last commit has a `boundary`. A worker refuses to go on from any other."""
        progress = Progress({}, self._windower.first_open, boundary=boundary)
        self.checkpointed.commit(pending, progress, self._windower)
        loaded, summaries = self.loaded, pending.summaries
        loaded.windows += len(summaries)
        loaded.scores += sum(each.scores for each in summaries)
        loaded.duplicates += sum(each.duplicates for each in summaries)
        loaded.rejected += len(pending.rejected)
        loaded.waiting = self._windower.count("edges")
        return pending


def _identities(kind: Input, rows: pa.Table) -> Keys:
    """A key for each row, by which a repeated backfill knows the rows that it has added."""
    labels = [label_codes(rows).astype(np.int64)] if kind == "labels" else []
    return combine(hash_ids(rows["id"]), columns.array(rows, TIME_COLUMN[kind]), *labels)
