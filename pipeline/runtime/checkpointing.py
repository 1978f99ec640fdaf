"""An engine whose every step can be written to the archive, and taken up again from there."""

from collections.abc import Callable

import pyarrow as pa
import safetensors.numpy
import safetensors.torch
from safetensors import SafetensorError

from ...models.core.devices import choose_device
from ...models.core.state import State
from ...streams.errors import ConfigError, StorageError
from ...streams.records.columns import INPUTS
from ...streams.windowing.intake import Progress
from ...streams.windowing.windower import Windower
from ..archive import retention
from ..archive.archive import Archive, StagedCommit
from ..archive.commit import Commit, Scoring, StateSnapshot
from ..archive.reading import closed_windows, history_at, open_rows, require_same_stream
from ..config.config import Config
from ..scoring.active_models import ServedModel, WarmupSample
from ..scoring.engine import Engine, WindowResult
from ..scoring.reasons import Reasoner
from .backlog import BacklogScorer
from .pending_commit import PendingCommit
from .snapshots import SnapshotTrigger, SnapshotWriter

_MOST_OPEN_FILES = 64


class CheckpointedEngine:
    """`champion` goes into service once every window that was collected has been scored."""

    def __init__(
        self,
        archive: Archive,
        config: Config,
        champion: ServedModel | None,
        topic_ids: dict[str, str] | None = None,
    ) -> None:
        featuriser, reasoner = config.featuriser, Reasoner(config.featuriser, config.reasons)
        self.engine = Engine(featuriser, config.window.max_edges, archive.shard, None, reasoner)
        self._archive, self._config, self._topic_ids = archive, config, topic_ids or {}
        self._last: Commit | None = None
        self._backlog = SnapshotTrigger()
        self.saving: SnapshotWriter | None = None
        self._unscored_from = None if champion else 0
        self._arrears: BacklogScorer | None = None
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

    def serve(self, champion: ServedModel | None) -> None:
        """Call it only straight after a draft, so that each commit has one model."""
        self.champion = champion
        self.engine.serving = champion if self._unscored_from is None else None

    def score_arrears(self) -> list[WindowResult]:
        """Some more of the collected windows. Every closed window must have been committed."""
        assert self._last and self.champion and self._unscored_from is not None
        arrears = self._arrears or BacklogScorer(self._archive, self.engine)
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
        engine.history = history_at(archive, snapshot, self._config.history_config)
        later = list(archive.commits(commit, snapshot.sequence + 1 if snapshot else 0))
        self._backlog.steps = len(later)
        for window in closed_windows(archive, later):
            engine.history.advance(window)
            self._backlog.rows += len(window.edges) + len(window.nodes) + len(window.labels)
            self._backlog.steps += 1
        windower.spilled = dict(commit.spilled)
        for kind in INPUTS:
            windower.add(kind, open_rows(archive, commit, kind, skip=commit.spilled))
        windower.mark_saved()
        self._last = commit

        engine.last_scored, self._unscored_from = commit.last_scored, commit.unscored_from
        saved = {file: self._read_tensors(file) for file in set(commit.sketches.values())}
        for window, file in sorted(commit.sketches.items()):
            engine.recent.append(WarmupSample(window, saved[file][str(window)].numpy()))
        if self.champion and self.switched:  # another model's state would mean nothing to it
            self.champion.warm(engine.recent)
        elif self.champion:
            self.champion.state = self._read_tensors(commit.model_state)
        self.serve(self.champion)

    def unspill(self, windower: Windower) -> None:
        """Read back the spilled file that is needed first. The last commit must be complete."""
        assert self._last
        file = windower.next_spilled()
        for kind in INPUTS:
            if file in self._last.open_rows[kind]:
                windower.unspill(file, kind, self._archive.read(file, kind))

    def stage(self, work: PendingCommit, progress: Progress, windower: Windower) -> Commit:
        """Draft the next commit and write its files, those of any snapshot included."""
        self._archive.stage(draft := self.draft(work, progress, windower, patient=True))
        return draft.commit

    def draft(
        self, work: PendingCommit, progress: Progress, windower: Windower, *, patient: bool = False
    ) -> StagedCommit:
        """The next commit. The engine and the windower may go on at once, while it is made."""
        archive, config, engine, last = self._archive, self._config, self.engine, self._last
        sequence, working = last.sequence + 1 if last else 0, {}

        def add_working(name: str, content: pa.Table | bytes) -> str:
            working[file := archive.working_file(sequence, name)] = content
            return file

        tables, champion = work.tables(config.spec), self.champion
        self._backlog.rows += sum(len(tables.get(kind, ())) for kind in INPUTS)
        self._backlog.steps += 1 + len(work.outcomes)

        scoring, (state, recent) = None, (last.model_state, last.sketches) if last else (None, {})
        if champion:
            model, device = champion.model, choose_device(config.runtime.device).type
            scoring = Scoring(
                model.version, model.digest, device, engine.max_edges, champion.alerts
            )
            if "scores" in tables or self.switched:
                saved = safetensors.torch.save(champion.state)
                state = add_working("model.safetensors", saved)
        if new := {str(window): x for window, x in engine.recent if window not in recent}:
            file = add_working("recent.safetensors", safetensors.numpy.save(new))
            recent = {window: recent.get(window, file) for window, _ in engine.recent}

        # Retention spares windows that are yet to be scored, and all that they depend on.
        kept = config.retention if self._unscored_from is None else None
        snapshot, base, anchors = (
            (last.snapshot, last.base, last.anchors) if last else (None, None, [])
        )
        anchor = bool(work.outcomes) and retention.anchor_is_due(last, progress.first_open, kept)
        if not self.saving and (anchor or self._backlog.calls_for_snapshot(engine.history)):
            self._begin_snapshot(sequence, progress, anchor=anchor)
        if (saving := self.saving) and (patient or saving.ready):
            snapshot, self.saving = saving.finish(), None
            anchors = [*anchors, snapshot] if saving.anchor else anchors
        base, anchors = retention.expire(base, anchors, progress.first_open, kept)

        self._last = Commit(
            shard=archive.shard,
            sequence=sequence,
            fingerprint=config.state_fingerprint,
            progress=progress,
            topic_ids=self._topic_ids,
            scoring=scoring,
            unscored_from=self._unscored_from,
            tables={name: archive.table_file(sequence, name) for name in tables},
            open_rows=self._save_open_rows(add_working, windower, closed_any=bool(work.outcomes)),
            spilled=dict(windower.spilled),
            model_state=state,
            sketches=recent,
            last_scored=engine.last_scored,
            snapshot=snapshot,
            base=base,
            anchors=anchors,
            unfinished=list(self.saving.snapshot.files.values()) if self.saving else [],
        )
        return StagedCommit(self._last, tables, working)

    def _save_open_rows(
        self, add_working: Callable[[str, pa.Table], str], windower: Windower, *, closed_any: bool
    ) -> dict[str, list[str]]:
        """Open windows live here, not in Kafka, whose retention may be shorter than a window.

        Only new rows are written, unless most of what the old files hold is likely to be closed.
        """

        def add_spilled(rows: pa.Table) -> str:
            return add_working(f"spilled-{len(windower.spilled)}.parquet", rows)

        saved, was_spilled = {}, self._last.spilled if self._last else {}
        for kind in INPUTS:
            earlier = self._last.open_rows.get(kind, []) if self._last else []
            files = [file for file in earlier if file not in was_spilled]
            spilled = [file for file in earlier if file in windower.spilled]
            newly_spilled = windower.spill(kind, add_spilled)
            rows = windower.unsaved_rows(kind)
            mostly_new = windower.count(kind) <= 2 * len(rows)
            if newly_spilled or len(files) >= _MOST_OPEN_FILES or (closed_any and mostly_new):
                files, rows = [], windower.open_rows(kind)
            if len(rows):
                files = [*files, add_working(f"{kind}.parquet", rows)]
            saved[kind] = spilled + newly_spilled + files
        windower.mark_saved()
        return saved

    def _begin_snapshot(self, sequence: int, progress: Progress, *, anchor: bool) -> None:
        archive, history = self._archive, self.engine.history
        files = {name: archive.working_file(sequence, f"{name}.parquet") for name in history.tables}
        snapshot = StateSnapshot(sequence, progress.first_open, self.engine.last_scored, files)
        self.saving = SnapshotWriter(archive.store, history, snapshot, anchor=anchor)
        self._backlog = SnapshotTrigger()

    def _read_tensors(self, file: str | None) -> State:
        store = self._archive.store
        return load_model_state(store.read_bytes(file), store.locate(file)) if file else {}


def load_model_state(saved: bytes, place: str) -> State:
    try:
        return safetensors.torch.load(saved)
    except SafetensorError as error:
        raise StorageError(f"{place} is damaged: {error}.") from error
