"""When history is saved, and the thread that saves it while the stream goes on."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from ...streams.errors import StorageError
from ..archive.archive import Archive
from ..archive.commit import Commit, StateSnapshot
from ..archive.retention import anchor_is_due, expire, thin_out
from ..archive.store import Store
from ..scoring.history import History
from ..state.component import StateStore

# Recovery replays all windows since the last snapshot, so these bound how long it takes.
SNAPSHOT_EVERY_ROWS = 1_000_000
SNAPSHOT_EVERY_STEPS = 250
# A history of no more records is saved in a few milliseconds, within the commit that asks for it.
SMALL_HISTORY = 100_000


def rows_between_snapshots(history: History) -> int:
    """A large history waits for more rows, or each edge's share of the work would grow with it."""
    return max(SNAPSHOT_EVERY_ROWS, history.size // 2)


@dataclass(slots=True)
class SnapshotTrigger:
    """What recovery would have to replay: input `rows`, and `steps` (windows and commits)."""

    rows: int = 0
    steps: int = 0

    def is_due(self, history: History) -> bool:
        return self.rows >= rows_between_snapshots(history) or self.steps >= SNAPSHOT_EVERY_STEPS


class SnapshotWriter:
    """Writes history to the archive from a thread. Until `finish`, changes go to a layer on top.

    Attributes:
        snapshot: The record of the snapshot, which names its files.
        anchor: Whether retention is to keep it.
    """

    def __init__(
        self, store: Store, history: History, snapshot: StateSnapshot, *, anchor: bool
    ) -> None:
        self.snapshot, self.anchor = snapshot, anchor
        self._store, self._live, self._wanted = store, history.stores, True
        self._small = history.size <= SMALL_HISTORY
        frozen = {name: each.freeze() for name, each in self._live.items()}
        thread = ThreadPoolExecutor(1, "snapshot")
        self._writing = thread.submit(self._write, frozen)
        thread.shutdown(wait=False)

    @property
    def ready(self) -> bool:
        """Whether `finish` would have next to nothing to wait for."""
        return self._small or self._writing.done()

    def finish(self) -> StateSnapshot:
        """Wait for the files, and merge the changes made meanwhile back into history."""
        self._writing.result()
        for each in self._live.values():
            each.thaw()
        return self.snapshot

    def abandon(self) -> None:
        """Stop writing. The next commit deletes whatever has been written."""
        self._wanted = False

    def _write(self, frozen: dict[str, StateStore]) -> None:
        try:
            for name, file in self.snapshot.files.items():
                parts = takewhile(lambda _: self._wanted, frozen[name].export())
                self._store.write_parts(file, parts)
        except StorageError:
            with suppress(StorageError):  # on a full disk, each attempt would leave it fuller
                for file in self.snapshot.files.values():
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
        if not self.writer and (anchor or outdated or self.trigger.is_due(history)):
            self._begin(history, sequence, first_open, anchor=anchor)
        if (writer := self.writer) and (wait or writer.ready):
            earlier = [*self.earlier, *filter(None, [self.latest])]
            self.latest, self.writer = writer.finish(), None
            earlier = [each for each in earlier if each.holds(history.components)]
            self.earlier = thin_out(earlier, self.latest, self._most_earlier)
            if writer.anchor and self.latest.holds(history.components):
                self.anchors = [*self.anchors, self.latest]
        self.base, self.anchors = expire(self.base, self.anchors, first_open, retention)
        if base := self.base:
            self.earlier = [each for each in self.earlier if each.sequence > base.sequence]

    def _begin(self, history: History, sequence: int, first_open: int, *, anchor: bool) -> None:
        archive = self._archive
        snapshot = StateSnapshot(
            sequence=sequence,
            first_open=first_open,
            last_scored=history.last_scored,
            files={
                name: archive.working_file(sequence, f"{name}.parquet") for name in history.stores
            },
            complete_from={name: each.complete_from for name, each in history.components.items()},
        )
        self.writer = SnapshotWriter(archive.store, history, snapshot, anchor=anchor)
        self.trigger = SnapshotTrigger()
