"""When history is saved, and the thread that saves it while the stream goes on."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from ...streams.errors import StorageError
from ..archive.archive import Archive
from ..archive.commit import Commit, StateSnapshot
from ..archive.retention import anchor_is_due, expire, thin_out
from ..archive.runs import save_run
from ..scoring.history import History
from ..state.storage.folder import SUFFIX
from ..state.storage.run import Run

# Recovery replays all windows since the last snapshot, so these bound how long it takes.
SNAPSHOT_EVERY_ROWS = 1_000_000
SNAPSHOT_EVERY_STEPS = 250
# A history of no more records is saved in a few milliseconds, within the commit that asks for it.
SMALL_HISTORY = 100_000


@dataclass(slots=True)
class SnapshotTrigger:
    """What recovery would have to replay: input `rows`, and `steps` (windows and commits)."""

    rows: int = 0
    steps: int = 0

    @property
    def is_due(self) -> bool:
        return self.rows >= SNAPSHOT_EVERY_ROWS or self.steps >= SNAPSHOT_EVERY_STEPS


class SnapshotWriter:
    """Flushes history, and has a thread write to the archive those of its runs that are new.

    Args:
        sequence: The commit that is being made.
        first_open: That commit's oldest open window.
        latest: The snapshot before, whose files the new one may share.

    Attributes:
        snapshot: The record of the snapshot.
        unfinished: The files that it adds to the archive.
        anchor: Whether retention is to keep it.
    """

    def __init__(
        self,
        archive: Archive,
        history: History,
        sequence: int,
        first_open: int,
        latest: StateSnapshot | None,
        *,
        anchor: bool,
    ) -> None:
        self._store, self._folder, self.anchor = archive.store, history.folder, anchor
        self._small, self._wanted = history.size <= SMALL_HISTORY, True
        self._runs: dict[str, Run | Future[Run]] = {}
        files, shared = {name: [] for name in history.stores}, latest.all_files if latest else []
        for name, table in history.stores.items():
            for n, run in enumerate(table.flush(self._folder)):
                file = archive.working_file(sequence, f"{name}.{n}{SUFFIX}")
                if isinstance(run, Run) and run.archived_as and run.archived_as in shared:
                    file = run.archived_as
                files[name].append(file)
                self._runs[file] = run
        complete_from = {name: each.complete_from for name, each in history.components.items()}
        self.snapshot = StateSnapshot(
            sequence, first_open, history.last_scored, files, complete_from
        )
        self.unfinished = [file for file in self._runs if file not in shared]
        thread = ThreadPoolExecutor(1, "snapshot")
        self._writing = thread.submit(self._write)
        thread.shutdown(wait=False)

    @property
    def ready(self) -> bool:
        """Whether `finish` would have next to nothing to wait for."""
        return self._small or self._writing.done()

    def finish(self) -> StateSnapshot:
        """Wait for the files."""
        self._writing.result()
        return self.snapshot

    def abandon(self) -> None:
        """Stop writing. The next commit deletes whatever has been written."""
        self._wanted = False

    def _write(self) -> None:
        try:
            for file in self.unfinished:
                run = self._runs[file]
                run = run if isinstance(run, Run) else run.result()
                if not self._wanted:
                    return
                save_run(self._store, run, file, self._folder)
        except StorageError:
            with suppress(StorageError):  # on a full disk, each attempt would leave it fuller
                for file in self.unfinished:
                    self._store.delete(file)
            raise


class SnapshotKeeper:
    """Takes a shard's snapshots when they are due, and tracks those that the archive keeps.

    Attributes:
        latest: The snapshot from which recovery starts.
        base: The snapshot that stands for the commits that retention has removed.
        anchors: Later snapshots, which will each become the `base` in turn.
        earlier: Snapshots before the latest, of which it keeps `most_earlier` at most.
        writer: The snapshot that is being written, if any.
        trigger: What has happened since the last snapshot began. `CheckpointedEngine` adds to it
            at each commit and, on recovery, sets it to what was replayed.
    """

    def __init__(self, archive: Archive, most_earlier: int, last: Commit | None = None) -> None:
        self._archive, self._most_earlier = archive, most_earlier
        self.latest, self.base = (last.snapshot, last.base) if last else (None, None)
        self.anchors, self.earlier = (last.anchors, last.earlier) if last else ([], [])
        self.writer: SnapshotWriter | None = None
        self._finished: SnapshotWriter | None = None  # which holds the latest's local copies
        self.trigger = SnapshotTrigger()

    def on_commit(
        self,
        history: History,
        *,
        sequence: int,
        first_open: int,
        closed_any: bool,
        retention: int | None,
        wait: bool,
    ) -> None:
        """Begin a snapshot if one is due, take in a finished one, and let old anchors go.

        Args:
            sequence: The commit that is being made.
            first_open: That commit's oldest open window.
            closed_any: Whether that commit closes any window.
            retention: The windows that the archive must keep, or None for all.
            wait: Whether to wait for a snapshot that is still being written.
        """
        # A component that was added later starts empty at `base`. An anchor without it would, as
        # the next base, move that start, and `verify` could not repeat what the component gave.
        self.anchors = [each for each in self.anchors if each.holds(history.components)]
        newest = self.anchors[-1] if self.anchors else self.base
        anchor = closed_any and anchor_is_due(newest, first_open, retention)
        outdated = self.latest is not None and not self.latest.holds(history.components)
        if not self.writer and (anchor or outdated or self.trigger.is_due):
            self.writer = SnapshotWriter(
                self._archive, history, sequence, first_open, self.latest, anchor=anchor
            )
            self.trigger = SnapshotTrigger()
        if (writer := self.writer) and (wait or writer.ready):
            earlier = [*self.earlier, *filter(None, [self.latest])]
            self.latest, self.writer, self._finished = writer.finish(), None, writer
            earlier = [each for each in earlier if each.holds(history.components)]
            self.earlier = thin_out(earlier, self.latest, self._most_earlier)
            if writer.anchor and self.latest.holds(history.components):
                self.anchors = [*self.anchors, self.latest]
        self.base, self.anchors = expire(self.base, self.anchors, first_open, retention)
        if base := self.base:
            self.earlier = [each for each in self.earlier if each.sequence > base.sequence]
