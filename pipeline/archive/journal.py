"""An engine whose every step can be written to the archive, and taken up again from there."""

from dataclasses import dataclass

import msgspec
import pyarrow as pa
import safetensors.torch
from safetensors import SafetensorError

from ...models.deft.layer import State
from ...streams.columns import INPUTS
from ...streams.errors import StorageError
from ...streams.records import Rejected
from ...streams.windows.intake import Progress
from ...streams.windows.windower import Windower
from ..config.config import Config
from ..engine import Engine, Outcome
from ..fingerprint import require_same
from ..model import Model
from ..schemas import ARCHIVED
from .archive import Archive
from .commit import Commit, Snapshot
from .reading import closed_windows, open_rows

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
    ) -> None:
        self._topic_ids = topic_ids or {}
        self.engine = Engine(config.featuriser, model, archive.shard)
        self._archive, self._config = archive, config
        self._last: Commit | None = None
        self._backlog = _Backlog()
        self._batches_saved = 0

    def resume(self, commit: Commit, windower: Windower) -> None:
        """Bring the engine, and a new windower, to where they stood at a published commit."""
        archive, engine, snapshot = self._archive, self.engine, commit.snapshot
        require_same(
            commit.fingerprint, self._config.fingerprint, "The stream's state", _NEW_STREAM
        )
        for name, file in snapshot.files.items() if snapshot else ():
            engine.history.tables[name].restore(archive.read(file))
        later = list(archive.commits(snapshot.sequence + 1 if snapshot else 0, commit.sequence + 1))
        self._backlog.steps = len(later)
        for window in closed_windows(archive, later):
            engine.history.advance(window)
            self._backlog.rows += len(window.edges) + len(window.nodes) + len(window.labels)
            self._backlog.steps += 1

        engine.last_scored = commit.last_scored
        # Another model's state would mean nothing to this one, which starts from its own first.
        if commit.model_state and commit.model_digest == engine.model.digest:
            engine.state = self._read_state(commit.model_state)
        for kind in INPUTS:
            windower.add(kind, open_rows(archive, commit, kind))
        self._last, self._batches_saved = commit, windower.batches

    def stage(
        self,
        outcomes: list[Outcome],
        rejected: list[Rejected],
        progress: Progress,
        windower: Windower,
    ) -> Commit:
        """Write the files of the next commit. No reader sees them until it is published."""
        archive, engine, last = self._archive, self.engine, self._last
        sequence = last.sequence + 1 if last else 0
        tables = self._tables(outcomes, rejected)
        self._backlog.rows += sum(len(tables[kind]) for kind in INPUTS)
        self._backlog.steps += 1 + len(outcomes)

        state = last.model_state if last and last.model_digest == engine.model.digest else None
        if len(tables["scores"]):
            state = archive.add_working(
                sequence, "model.safetensors", safetensors.torch.save(engine.state)
            )
        commit = Commit(
            shard=archive.shard,
            sequence=sequence,
            fingerprint=self._config.fingerprint,
            progress=progress,
            topic_ids=self._topic_ids,
            model=engine.model.version,
            model_digest=engine.model.digest,
            tables={
                name: archive.add(sequence, name, rows)
                for name, rows in tables.items()
                if len(rows)
            },
            open_rows=self._save_open_rows(sequence, windower, closed_any=bool(outcomes)),
            model_state=state,
            last_scored=engine.last_scored,
            snapshot=self._snapshot(sequence),
            obsolete=[],
        )
        obsolete = set(last.working_files if last else ()) - set(commit.working_files)
        self._last = msgspec.structs.replace(commit, obsolete=sorted(obsolete))
        return self._last

    def _tables(self, outcomes: list[Outcome], rejected: list[Rejected]) -> dict[str, pa.Table]:
        spec, version = self._config.spec, self.engine.model.version
        summaries = [
            msgspec.structs.asdict(s)
            | {"start": spec.start(s.window), "end": spec.start(s.window + 1)}
            for each in outcomes
            if (s := each.summary)
        ]
        states = [
            {
                "window": each.seen.window.index,
                "model": version,
                "state": safetensors.torch.save(each.incoming_state),
            }
            for each in outcomes
            if len(each.scores)
        ]
        records = {
            "windows": summaries,
            "model_states": states,
            "rejected": list(map(msgspec.structs.asdict, rejected)),
        }
        parts = {kind: [getattr(each.seen.window, kind) for each in outcomes] for kind in INPUTS}
        parts |= {
            name: [pa.Table.from_pylist(rows, ARCHIVED[name])] for name, rows in records.items()
        }
        parts["applied_labels"] = [each.seen.applied for each in outcomes]
        parts["scores"] = [each.scores for each in outcomes]
        return {
            name: pa.concat_tables([ARCHIVED[name].empty_table(), *each])
            for name, each in parts.items()
        }

    def _save_open_rows(
        self, sequence: int, windower: Windower, *, closed_any: bool
    ) -> dict[str, list[str]]:
        """Open windows live here, not in Kafka, whose retention may be shorter than a window.

        Only new rows are written, unless most of what the old files hold is likely to be closed.
        """
        saved = {}
        for kind in INPUTS:
            files = self._last.open_rows.get(kind, []) if self._last else []
            rows, every = windower.open_rows(kind, self._batches_saved), windower.open_rows(kind)
            if len(files) >= _MOST_OPEN_FILES or (closed_any and len(every) <= 2 * len(rows)):
                files, rows = [], every
            if len(rows):
                files = [*files, self._archive.add_working(sequence, f"{kind}.parquet", rows)]
            saved[kind] = files
        self._batches_saved = windower.batches
        return saved

    def _snapshot(self, sequence: int) -> Snapshot | None:
        if self._backlog.rows < SNAPSHOT_EVERY_ROWS and self._backlog.steps < SNAPSHOT_EVERY_STEPS:
            return self._last.snapshot if self._last else None
        self._backlog = _Backlog()
        files = {
            name: self._archive.add_working(sequence, f"{name}.parquet", table.export())
            for name, table in self.engine.history.tables.items()
        }
        return Snapshot(sequence, files)

    def _read_state(self, file: str) -> State:
        try:
            return safetensors.torch.load(self._archive.read_bytes(file))
        except SafetensorError as error:
            raise StorageError(f"{self._archive.locate(file)} is damaged: {error}") from error


_NEW_STREAM = "start a new stream with another home and stream.name"
