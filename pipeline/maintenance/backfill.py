"""Loads a source into the archive as a worker would have."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ...streams.errors import ConfigError
from ...streams.ingest import Progress
from ...streams.records import INPUTS, TIME_COLUMN, Input, columns
from ...streams.windowing import FOREVER, BackfillBoundary, Source, Window, Windower
from ..archive import Archive
from ..checkpoints import WINDOWS_AT_ONCE, CheckpointedEngine, Driver, PendingCommit
from ..config import Config
from ..engine import Model, ServedModel
from ..labels import label_codes
from ..state import Keys, combine, hash_ids

# Below every partition, so that of two edges with one id, the backfill's counts.
PARTITION = -1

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
        windows_at_once: int = WINDOWS_AT_ONCE,
    ) -> None:
        self.loaded, self._config, last = Loaded(), config, archive.last()
        if last and (last.progress.offsets or (last.rebuilt and last.in_backfill)):
            raise ConfigError(
                f"A worker has written to the archive at {archive}, and history cannot be put "
                "before what it has scored. Backfill a new stream, before its first worker starts."
            )
        self._earlier = last.progress if last else Progress({})
        self._windower = Windower(config.spec, self._earlier.first_open)
        self.checkpointed = CheckpointedEngine(archive, config, ServedModel(model, alerts))
        if last:
            self.checkpointed.resume(last, self._windower)
        self._driver = Driver(
            self.checkpointed.engine.step, config, windows_at_once=windows_at_once
        )
        self._waiting = {kind: _identities(kind, self._windower.open_rows(kind)) for kind in INPUTS}

    def run(self, source: Source, *, close_all: bool = False) -> Iterator[PendingCommit]:
        """Load a source, and yield each commit's contents. `close_all` leaves no window open."""
        spec, driver = self._config.spec, self._driver
        span, start, recent = source.span(spec), FOREVER, np.empty(0, np.int64)
        for window in source.windows(spec):
            times = columns.array(window.edges, "time")
            recent = np.concatenate([recent, times])[-_PAUSES_AMONG_EDGES:]
            start = min(start, int(times.min(initial=FOREVER)))
            self._add(window)
            if len(recent):
                driver.score(self._windower.close(spec.first_open(int(recent[-1]))))
            if driver.is_commit_due:
                yield self._commit(None)
        if not len(recent):
            raise ConfigError(f"{source.name} holds no edges to backfill.")
        if close_all:
            driver.score(self._windower.close(span.stop))
        yield self._commit(self._boundary(start, recent, own_ids=source.own_ids))

    def _add(self, window: Window) -> None:
        """Add a window's rows that no earlier backfill had."""
        for kind in INPUTS:
            rows: pa.Table = getattr(window, kind)
            if window.index < self._earlier.first_open:
                self.loaded.skipped += len(rows)
                continue
            if len(self._waiting[kind]):
                again = np.isin(_identities(kind, rows), self._waiting[kind])
                rows = rows.filter(~again)
                self.loaded.skipped += int(again.sum())
            origin = pa.array(np.full(len(rows), PARTITION, np.int32))
            position = rows.column_names.index("partition")
            self._windower.add(kind, rows.set_column(position, "partition", origin))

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

    def _commit(self, boundary: BackfillBoundary | None) -> PendingCommit:
        """Commit what is pending. A worker resumes only from the last, which has a `boundary`."""
        pending = self._driver.take()
        self.checkpointed.commit(pending, Progress({}, boundary=boundary), self._windower)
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
