"""Compacts a shard's archive from a thread, beside the worker's commits."""

import asyncio
import logging
import time
from threading import Event

from ...streams.errors import StorageError
from ..archive.archive import Archive
from ..archive.commit import Commit
from ..archive.compaction import compact, is_due_after

log = logging.getLogger(__name__)

_DEFERRED_S, _FAILED_S = 5, 600
# While commits come this often, a merge rests for twice as long as it has worked. Otherwise it
# would take a core for seconds, and windows would queue up.
_BUSY_STREAM_S, _REST_PER_WORK = 2, 2


class Compactor:
    """Runs `compact` after a recovery and whenever it is due. Its failures stop no scoring."""

    def __init__(self, archive: Archive) -> None:
        # A reader of its own, whose reads leave the shard's cache alone.
        self._archive = archive.for_shard(archive.shard)
        self._stop, self._is_due, self._not_before_s = Event(), True, 0.0
        self._busy_until_s = self._rested_s = 0.0
        self._running: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return self._running is not None and not self._running.done()

    def on_commit(self, commit: Commit) -> None:
        self._is_due |= is_due_after(commit)
        self._busy_until_s = time.monotonic() + _BUSY_STREAM_S

    def start_if_due(self) -> None:
        if self._is_due and not self.busy and time.monotonic() >= self._not_before_s:
            if self._running:
                self._running.result()  # raises what was no fault of the storage
            self._is_due, self._running = False, asyncio.create_task(self._run())

    async def close(self) -> None:
        """Abandon any merge, and wait until nothing more is written."""
        self._stop.set()
        if self._running:
            await self._running

    async def _run(self) -> None:
        try:
            self._rested_s = time.monotonic()
            if await asyncio.to_thread(compact, self._archive, self._rest):
                return
            pause_s = _DEFERRED_S
        except StorageError as error:
            log.warning("Compaction pauses for %d minutes. %s", _FAILED_S // 60, error)
            pause_s = _FAILED_S
        self._is_due, self._not_before_s = True, time.monotonic() + pause_s

    def _rest(self) -> bool:
        """Give way to scoring between two steps of a merge, and return whether to abandon it."""
        now_s = time.monotonic()
        self._stop.wait(min(_REST_PER_WORK * (now_s - self._rested_s), self._busy_until_s - now_s))
        self._rested_s = time.monotonic()
        return self._stop.is_set()
