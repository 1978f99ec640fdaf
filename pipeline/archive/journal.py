"""An engine whose every step can be written to the archive, and taken up again from there."""

from contextlib import suppress
from dataclasses import dataclass

import safetensors.torch
from safetensors import SafetensorError

from ...models.deft.layer import State
from ...models.devices import choose_device
from ...streams.columns import INPUTS
from ...streams.errors import StorageError
from ...streams.windows.intake import Progress
from ...streams.windows.windower import Windower
from ..config.config import Config
from ..engine import Engine
from ..fingerprint import require_same
from ..model import Model
from ..serving import Serving
from . import retention
from .archive import Archive
from .commit import Commit, Scoring, Snapshot
from .reading import closed_windows, history_at, open_rows
from .work import Work

# Recovery applies all windows since the last snapshot again, so these bound how long it takes.
SNAPSHOT_EVERY_ROWS = 1_000_000
SNAPSHOT_EVERY_STEPS = 250  # windows and commits
_MOST_OPEN_FILES = 64


@dataclass(slots=True)
class _Backlog:
    rows: int = 0
    steps: int = 0


class Journal:
    def __init__(
        self,
        archive: Archive,
        config: Config,
        model: Model,
        topic_ids: dict[str, str] | None = None,
        *,
        alerts: bool = True,
    ) -> None:
        most = config.window.max_edges
        self.engine = Engine(Serving(config.featuriser, model, most, archive.shard, alerts))
        self._archive, self._config, self._topic_ids = archive, config, topic_ids or {}
        self._last: Commit | None = None
        self._backlog = _Backlog()
        self._batches_saved = 0

    def resume(self, commit: Commit, windower: Windower) -> None:
        """Bring the engine, and a new windower, to where they stood at a published commit."""
        archive, engine, snapshot = self._archive, self.engine, commit.snapshot
        require_same_stream(commit, self._config)
        engine.history = history_at(archive, snapshot, self._config.rules)
        later = list(archive.commits(commit, snapshot.sequence + 1 if snapshot else 0))
        self._backlog.steps = len(later)
        for window in closed_windows(archive, later):
            engine.history.advance(window)
            self._backlog.rows += len(window.edges) + len(window.nodes) + len(window.labels)
            self._backlog.steps += 1

        engine.last_scored = commit.last_scored
        # Another model's state would mean nothing to this one, which starts from its own first.
        if commit.model_state and commit.scoring.digest == engine.serving.model.digest:
            place = archive.store.locate(commit.model_state)
            engine.serving.state = load_state(archive.store.read_bytes(commit.model_state), place)
        for kind in INPUTS:
            windower.add(kind, open_rows(archive, commit, kind))
        self._last, self._batches_saved = commit, windower.batches

    def stage(self, work: Work, progress: Progress, windower: Windower) -> Commit:
        """Write the files of the next commit. No reader sees them until it is published."""
        sequence = self._last.sequence + 1 if self._last else 0
        try:
            self._last = self._write(sequence, work, progress, windower)
        except StorageError:
            with suppress(StorageError):  # on a full disk, each attempt would leave it fuller
                self._archive.discard(sequence)
            raise
        return self._last

    def _write(self, sequence: int, work: Work, progress: Progress, windower: Windower) -> Commit:
        archive, config, engine, last = self._archive, self._config, self.engine, self._last
        tables, serving, model = work.tables(config.spec), engine.serving, engine.serving.model
        self._backlog.rows += sum(len(tables.get(kind, ())) for kind in INPUTS)
        self._backlog.steps += 1 + len(work.outcomes)

        state = last.model_state if last and last.scoring.digest == model.digest else None
        if "scores" in tables:
            saved = safetensors.torch.save(serving.state)
            state = archive.add_working(sequence, "model.safetensors", saved)

        snapshot, base, anchors = (
            (last.snapshot, last.base, last.anchors) if last else (None, None, [])
        )
        if work.outcomes and retention.anchor_is_due(last, progress.first_open, config.retention):
            anchors = [*anchors, snapshot := self._snapshot(sequence, progress)]
        elif (
            self._backlog.rows >= SNAPSHOT_EVERY_ROWS or self._backlog.steps >= SNAPSHOT_EVERY_STEPS
        ):
            snapshot = self._snapshot(sequence, progress)
        base, anchors = retention.expire(base, anchors, progress.first_open, config.retention)

        device = choose_device(config.runtime.device).type
        return Commit(
            shard=archive.shard,
            sequence=sequence,
            fingerprint=config.state_fingerprint,
            progress=progress,
            topic_ids=self._topic_ids,
            scoring=Scoring(model.version, model.digest, device, serving.max_edges, serving.alerts),
            tables={name: archive.add(sequence, name, rows) for name, rows in tables.items()},
            open_rows=self._save_open_rows(sequence, windower, closed_any=bool(work.outcomes)),
            model_state=state,
            last_scored=engine.last_scored,
            snapshot=snapshot,
            base=base,
            anchors=anchors,
        )

    def _save_open_rows(
        self, sequence: int, windower: Windower, *, closed_any: bool
    ) -> dict[str, list[str]]:
        """Open windows live here, not in Kafka, whose retention may be shorter than a window.

        Only new rows are written, unless most of what the old files hold is likely to be closed.
        """
        saved = {}
        for kind in INPUTS:
            files = self._last.open_rows.get(kind, []) if self._last else []
            rows = windower.open_rows(kind, self._batches_saved)
            mostly_new = windower.count(kind) <= 2 * len(rows)
            if len(files) >= _MOST_OPEN_FILES or (closed_any and mostly_new):
                files, rows = [], windower.open_rows(kind)
            if len(rows):
                files = [*files, self._archive.add_working(sequence, f"{kind}.parquet", rows)]
            saved[kind] = files
        self._batches_saved = windower.batches
        return saved

    def _snapshot(self, sequence: int, progress: Progress) -> Snapshot:
        self._backlog = _Backlog()
        files = {
            name: self._archive.add_working(sequence, f"{name}.parquet", table.export())
            for name, table in self.engine.history.tables.items()
        }
        return Snapshot(sequence, progress.first_open, self.engine.last_scored, files)


def require_same_stream(commit: Commit, config: Config) -> None:
    cure = "start a new stream with another home and stream.name"
    require_same(commit.fingerprint, config.state_fingerprint, "The stream's state", cure)


def load_state(saved: bytes, place: str) -> State:
    try:
        return safetensors.torch.load(saved)
    except SafetensorError as error:
        raise StorageError(f"{place} is damaged: {error}.") from error
