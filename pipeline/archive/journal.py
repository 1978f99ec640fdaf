"""An engine whose every step can be written to the archive, and taken up again from there."""

from contextlib import suppress
from dataclasses import dataclass

import safetensors.numpy
import safetensors.torch
from safetensors import SafetensorError

from ...models.deft.layer import State
from ...models.devices import choose_device
from ...streams.columns import INPUTS
from ...streams.errors import ConfigError, StorageError
from ...streams.windows.intake import Progress
from ...streams.windows.windower import Windower
from ..config.config import Config
from ..engine import Engine, Outcome
from ..serving import Serving, Sketch
from . import retention
from .archive import Archive
from .arrears import Arrears
from .commit import Commit, Scoring, Snapshot
from .reading import closed_windows, history_at, open_rows, require_same_stream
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
    """`champion` goes into service once every window that was collected has been scored."""

    def __init__(
        self,
        archive: Archive,
        config: Config,
        champion: Serving | None,
        topic_ids: dict[str, str] | None = None,
    ) -> None:
        self.engine = Engine(config.featuriser, config.window.max_edges, archive.shard)
        self._archive, self._config, self._topic_ids = archive, config, topic_ids or {}
        self._last: Commit | None = None
        self._backlog = _Backlog()
        self._batches_saved = 0
        self._unscored_from = None if champion else 0
        self._arrears: Arrears | None = None
        self.serve(champion)

    @property
    def in_arrears(self) -> bool:
        return self.champion is not None and self._unscored_from is not None

    @property
    def switched(self) -> bool:
        """Whether the last commit names another model than the champion."""
        before = self._last and self._last.scoring
        model = self.champion and self.champion.model
        return (before and (before.model, before.digest)) != (
            model and (model.version, model.digest)
        )

    def serve(self, champion: Serving | None) -> None:
        """Call it only straight after a commit, so that each commit has one model."""
        self.champion = champion
        self.engine.serving = champion if self._unscored_from is None else None

    def score_arrears(self) -> list[Outcome]:
        """Some more of the collected windows. Every closed window must have been committed."""
        assert self._last and self.champion and self._unscored_from is not None
        arrears = self._arrears or Arrears(self._archive, self.engine)
        outcomes, self._unscored_from = arrears.score(
            self._last, self._unscored_from, self.champion
        )
        self._arrears = arrears if self.in_arrears else None
        self.serve(self.champion)
        return outcomes

    def resume(self, commit: Commit, windower: Windower) -> None:
        """Bring the engine, and a new windower, to where they stood at a published commit."""
        archive, engine, snapshot = self._archive, self.engine, commit.snapshot
        require_same_stream(commit, self._config)
        if commit.scoring and not self.champion:
            raise ConfigError(
                f"The stream was being scored by model version {commit.scoring.model}, but MLflow "
                "has no champion. Check storage.mlflow, or run `deftstream models promote`."
            )
        engine.history = history_at(archive, snapshot, self._config.rules)
        later = list(archive.commits(commit, snapshot.sequence + 1 if snapshot else 0))
        self._backlog.steps = len(later)
        for window in closed_windows(archive, later):
            engine.history.advance(window)
            self._backlog.rows += len(window.edges) + len(window.nodes) + len(window.labels)
            self._backlog.steps += 1
        for kind in INPUTS:
            windower.add(kind, open_rows(archive, commit, kind))
        self._last, self._batches_saved = commit, windower.batches

        engine.last_scored, self._unscored_from = commit.last_scored, commit.unscored_from
        sketches = self._read_tensors(commit.recent)
        engine.recent += sorted(Sketch(int(window), x.numpy()) for window, x in sketches.items())
        if self.champion and self.switched:  # another model's state would mean nothing to it
            self.champion.warm(engine.recent)
        elif self.champion:
            self.champion.state = self._read_tensors(commit.model_state)
        self.serve(self.champion)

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
        tables, champion = work.tables(config.spec), self.champion
        self._backlog.rows += sum(len(tables.get(kind, ())) for kind in INPUTS)
        self._backlog.steps += 1 + len(work.outcomes)

        scoring, (state, recent) = None, (last.model_state, last.recent) if last else (None, None)
        if champion:
            model, device = champion.model, choose_device(config.runtime.device).type
            scoring = Scoring(
                model.version, model.digest, device, engine.max_edges, champion.alerts
            )
            if "scores" in tables or self.switched:
                saved = safetensors.torch.save(champion.state)
                state = archive.add_working(sequence, "model.safetensors", saved)
        if "scores" in tables:
            saved = safetensors.numpy.save({str(window): x for window, x in engine.recent})
            recent = archive.add_working(sequence, "recent.safetensors", saved)

        # Retention spares windows that are yet to be scored, and all that they depend on.
        kept = config.retention if self._unscored_from is None else None
        snapshot, base, anchors = (
            (last.snapshot, last.base, last.anchors) if last else (None, None, [])
        )
        if work.outcomes and retention.anchor_is_due(last, progress.first_open, kept):
            anchors = [*anchors, snapshot := self._snapshot(sequence, progress)]
        elif (
            self._backlog.rows >= SNAPSHOT_EVERY_ROWS or self._backlog.steps >= SNAPSHOT_EVERY_STEPS
        ):
            snapshot = self._snapshot(sequence, progress)
        base, anchors = retention.expire(base, anchors, progress.first_open, kept)

        return Commit(
            shard=archive.shard,
            sequence=sequence,
            fingerprint=config.state_fingerprint,
            progress=progress,
            topic_ids=self._topic_ids,
            scoring=scoring,
            unscored_from=self._unscored_from,
            tables={name: archive.add(sequence, name, rows) for name, rows in tables.items()},
            open_rows=self._save_open_rows(sequence, windower, closed_any=bool(work.outcomes)),
            model_state=state,
            recent=recent,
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
        windower.compact()
        return saved

    def _snapshot(self, sequence: int, progress: Progress) -> Snapshot:
        self._backlog = _Backlog()
        files = {
            name: self._archive.add_working(sequence, f"{name}.parquet", table.export())
            for name, table in self.engine.history.tables.items()
        }
        return Snapshot(sequence, progress.first_open, self.engine.last_scored, files)

    def _read_tensors(self, file: str | None) -> State:
        store = self._archive.store
        return load_state(store.read_bytes(file), store.locate(file)) if file else {}


def load_state(saved: bytes, place: str) -> State:
    try:
        return safetensors.torch.load(saved)
    except SafetensorError as error:
        raise StorageError(f"{place} is damaged: {error}.") from error
