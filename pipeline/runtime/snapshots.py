"""When history is saved, and the thread that saves it while the stream goes on."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import takewhile

from ...streams.errors import StorageError
from ..archive.commit import StateSnapshot
from ..archive.store import Store
from ..scoring.history import History
from ..state.record_table import RecordTable

# Recovery applies all windows since the last snapshot again, so these bound how long it takes.
SNAPSHOT_EVERY_ROWS = 1_000_000
SNAPSHOT_EVERY_STEPS = 250  # windows and commits
# A history of no more records is saved in a few milliseconds, within the commit that asks for it.
SMALL_HISTORY = 100_000


def rows_between_snapshots(history: History) -> int:
    """A large history waits for more, or each edge's share of the work would grow with it."""
    return max(SNAPSHOT_EVERY_ROWS, history.size // 2)


class SnapshotTrigger:
    """What has happened since the last snapshot began."""

    def __init__(self) -> None:
        self.rows = self.steps = 0

    def calls_for_snapshot(self, history: History) -> bool:
        return self.rows >= rows_between_snapshots(history) or self.steps >= SNAPSHOT_EVERY_STEPS


class SnapshotWriter:
    """A snapshot on its way to the archive. Its tables are frozen until `finish`."""

    def __init__(
        self, store: Store, history: History, snapshot: StateSnapshot, *, anchor: bool
    ) -> None:
        self.snapshot, self.anchor = snapshot, anchor
        self._store, self._history, self._wanted = store, history, True
        self._small = history.size <= SMALL_HISTORY
        frozen = {name: table.freeze() for name, table in history.tables.items()}
        thread = ThreadPoolExecutor(1, "snapshot")
        self._writing = thread.submit(self._write, frozen)
        thread.shutdown(wait=False)

    @property
    def ready(self) -> bool:
        """Whether `finish` would have next to nothing to wait for."""
        return self._small or self._writing.done()

    def finish(self) -> StateSnapshot:
        self._writing.result()
        for table in self._history.tables.values():
            table.thaw()
        return self.snapshot

    def abandon(self) -> None:
        """The next commit deletes whatever has been written."""
        self._wanted = False

    def _write(self, tables: dict[str, RecordTable]) -> None:
        try:
            for name, file in self.snapshot.files.items():
                parts = takewhile(lambda _: self._wanted, tables[name].export())
                self._store.write_parts(file, parts)
        except StorageError:
            with suppress(StorageError):  # on a full disk, each attempt would leave it fuller
                for file in self.snapshot.files.values():
                    self._store.delete(file)
            raise
