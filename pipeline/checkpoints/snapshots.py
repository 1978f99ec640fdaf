"""Snapshots of history: when one is saved, the thread that saves it, and recovery from one.

Recovery opens a snapshot, then replays the windows that closed after it.
"""

from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import safetensors.torch
from safetensors import SafetensorError

from ...models.core import State
from ...streams.errors import StorageError
from ...streams.windowing import NEVER, Window
from ..archive import (
    Archive,
    Commit,
    StateSnapshot,
    anchor_is_due,
    closed_windows,
    expire,
    open_runs,
    save_run,
    thin_out,
    with_canonical_categories,
)
from ..cases import CaseGatherer
from ..config import Config
from ..engine import ALL_WINDOWS, History, raised_in, replay
from ..state import WindowContext, component_kind
from ..state.storage import SUFFIX, Run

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


def restore_history(
    archive: Archive,
    config: Config,
    last: Commit,
    snapshot: StateSnapshot | None,
    components: Collection[str],
) -> History:
    """History as a snapshot holds it, ready to replay the windows up to the commit `last`.

    A component that the snapshot lacks starts there, empty.
    """
    if unknown := [name for name in components if not component_kind(name)]:
        raise StorageError(
            f"The archive at {archive} holds the state {min(unknown)!r}. Upgrade deftstream."
        )
    history = History(last.history_config(config.history_config), config.task, components)
    history.label_dates_checked_from = min(last.label_dates_checked_from, last.progress.first_open)
    if snapshot is None:
        return history
    history.last_scored = snapshot.last_scored
    files = {name: snapshot.files.get(name, []) for name in history.stores}
    runs = open_runs(archive.store, chain(*files.values()), history.folder)
    for name, table in history.stores.items():
        table.restore([runs[file] for file in files[name]])
    for name, component in history.components.items():
        stored = snapshot.complete_from.get(name, NEVER)
        component.complete_from = stored if name in snapshot.files else snapshot.first_open
    return history


def restore_gatherer(archive: Archive, config: Config, last: Commit) -> CaseGatherer:
    """The gatherer of cases as it stood after the commit `last`."""
    gatherer = CaseGatherer(config, archive.shard)

    def log_around(window: int) -> pa.Table:
        """The log from the span before a window onwards."""
        return archive.select(archive.since(last, window - config.case_span), "case_log")

    if last.cases_opened:
        log = log_around(last.progress.first_open - 1)
        if last.unscored_from is not None:  # a backlog goes back to where older alerts still tie
            log = log_around(raised_in(log)[-1].as_py() if len(log) else NEVER)
        gatherer.restore(log, last.cases_opened)
    return gatherer


class ArchiveReplay:
    """A replay of one shard's archive, from the nearest snapshot before some windows.

    Args:
        last: The commit up to which the archive is read.
        windows: The windows whose contexts are wanted. By default, history is brought up to
            `last` from the latest snapshot.
        components: State components to build besides those that the stream keeps.
        only: Whether to build those alone.
        for_training: Whether categories get their canonical form, instead of the archived one.

    Attributes:
        snapshot: Where the replay starts, or None at the stream's beginning.
        history: The history, which starts at `snapshot` and moves on as `contexts` is consumed.
        first_commit: The sequence number of the first commit after `snapshot`.
        replayed: How much has been replayed so far.
    """

    def __init__(
        self,
        archive: Archive,
        config: Config,
        last: Commit,
        windows: range | None = None,
        components: Collection[str] = (),
        *,
        only: bool = False,
        for_training: bool = False,
    ) -> None:
        names = list(dict.fromkeys(components if only else [*last.components, *components]))
        first_window = last.progress.first_open if windows is None else windows.start
        self.snapshot = last.snapshot_before(first_window, names)
        self.history = restore_history(archive, config, last, self.snapshot, names)
        self.first_commit = self.snapshot.sequence + 1 if self.snapshot else 0
        self.replayed = SnapshotTrigger()
        self._archive, self._last, self._for_training = archive, last, for_training
        self._windows = ALL_WINDOWS if windows is None else windows

    def contexts(self) -> Iterator[WindowContext]:
        """The wanted windows that have anything to score, each as the worker saw it."""
        return replay(self.history, self._closed_windows(), self._windows)

    def catch_up(self) -> None:
        """Bring `history` up to the last commit, and make no contexts."""
        for window in self._closed_windows():
            self.history.advance(window, read=False)

    def _closed_windows(self) -> Iterator[Window]:
        for commit in self._archive.commits(self._last, self.first_commit):
            self.replayed.steps += 1
            for window in closed_windows(self._archive, [commit]):
                self.replayed.steps += 1
                self.replayed.rows += len(window.edges) + len(window.nodes) + len(window.labels)
                yield with_canonical_categories(window) if self._for_training else window


def load_model_state(saved: bytes, place: str) -> State:
    """Read tensors that were saved as safetensors. `place` names them in an error."""
    try:
        return safetensors.torch.load(saved)
    except SafetensorError as error:
        raise StorageError(f"{place} is damaged: {error}.") from error
