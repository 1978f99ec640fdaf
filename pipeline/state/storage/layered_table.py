"""A table as a stack of memtables on runs, and the threads that turn the first into the second."""

import logging
import threading
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ....streams.errors import StorageError
from ....streams.windowing import FOREVER, NEVER
from . import access
from .access import Handle
from .entries import decode
from .folder import Folder
from .memtable import Memtable, Rows
from .run import DamagedRun, Layer, Run, entries_of, size_of, write_run

log = logging.getLogger(__name__)

_FIRST_ROWS, _GROWTH, _LARGEST_MEMTABLE = 1_024, 8, 1 << 30
# A flush takes in the runs below this size, so a small table is one file.
_SMALL_RUN = 4 << 20
# A run is merged with all newer ones once they are so many times its size. A row is then written
# about log₄ of the table's size times, and there are up to three runs for each of those.
_MERGED_AT = 3
# This bounds the spare room that a merge needs, and keeps a run within what S3 takes as one file.
_LARGEST_RUN = 64 << 30
_SLOW_TO_FREE = 32 << 20

# So many of each kind of job are at work at once in a process.
_FLUSHING, _MERGING = threading.Semaphore(1), threading.Semaphore(2)


class _Job(NamedTuple):
    """Consecutive layers, and the run that a thread is making of them."""

    layers: list[Layer]
    run: Future[Run]


class LayeredTable:
    """Rows of 64-bit words, found by their first. One thread at a time may use it.

    Args:
        lifetime: A row that was last seen more than so many windows ago counts as absent. A merge
            reclaims its room, and no result depends on when that is.
        blank: The row that stands for an absent one.
    """

    def __init__(self, lifetime: int, blank: NDArray[np.int64]) -> None:
        self._lifetime, self._blank = lifetime, blank
        self._oldest, self._held_at = NEVER + 1, FOREVER
        self._flush: _Job | None = None
        self._merge: _Job | None = None
        self._stack([], _FIRST_ROWS)

    def advance(self, window: int) -> None:
        """Move to `window`, from which the rows' ages are counted."""
        self._fields[access.OLDEST] = self._oldest = window - self._lifetime

    def hold_at(self, window: int) -> None:
        """Reclaim only what has expired by `window`, so that `advance` may go past it and back."""
        self._held_at = window

    def handle(self, room: int = 0) -> Handle:
        """The table for a kernel that adds at most `room` rows. It is good for one call."""
        top = self._top
        if room and len(top) + room > top.capacity:
            usual = min(_GROWTH * top.capacity, _LARGEST_MEMTABLE // self._blank.nbytes)
            self._stack(self._layers if len(top) else self._layers[:-1], max(usual, room))
        return self._handle

    def fork(self) -> Self:
        """A copy whose writes leave this table alone. It is valid until this table is written."""
        forked = copy(self)
        forked._stack(self._layers, _FIRST_ROWS)
        return forked

    def written_since(self, original: "LayeredTable") -> list[Rows]:
        """The rows that have been written to a fork. A later part overrides an earlier one."""
        return [each.rows for each in self._memtables if each not in original._layers]

    @property
    def oldest(self) -> int:
        """The first window whose rows have not expired."""
        return self._oldest

    @property
    def size(self) -> int:
        """How many rows it holds, counting those that it has yet to find outdated or expired."""
        return sum(map(len, self._layers))

    @property
    def nbytes(self) -> int:
        """The memory that it holds, but for what a flush is about to free."""
        flushed = self._flush.layers if self._flush else ()
        return sum(each.nbytes for each in self._memtables if each not in flushed)

    def rows(self) -> Iterator[Rows]:
        """The live rows, in parts, in the order of their keys."""
        return (decode(each, len(self._blank)) for each in entries_of(self._layers, self._oldest))

    def restore(self, runs: Sequence[Run]) -> None:
        """Put runs that `flush` gave, the oldest first, under an empty table."""
        if other := [each for each in runs if each.width != len(self._blank)]:
            raise StorageError(f"{other[0].place} was made with other features than the stream's.")
        self._stack(runs, _FIRST_ROWS)

    def flush(self, folder: Folder) -> list[Run | Future[Run]]:
        """Begin to write all that is in memory to a run, once any earlier flush has ended.

        Returns:
            The runs that hold the table as it is now, the oldest first.
        """
        self.finish_flush(folder)
        runs, rows = self._runs, sum(map(len, self._memtables))
        if not rows:
            return [*runs]
        while runs and runs[-1].nbytes < _SMALL_RUN and not self._is_merging(runs[-1]):
            runs.pop()
        folder.require_room(size_of(self._layers[len(runs) :]))
        self._flush = self._begin(self._layers[len(runs) :], folder, _FLUSHING)
        self._stack(self._layers, max(min(rows * 5 // 4, self._top.capacity), _FIRST_ROWS))
        return [*runs, self._flush.run]

    def finish_flush(self, folder: Folder) -> None:
        """Wait for any flush, and free the memory that it has written."""
        if self._flush:
            wait([self._flush.run])
            self.tidy(folder)

    def merged(self, folder: Folder) -> Run:
        """A new run of all the live rows. The table stays as it is."""
        return write_run(folder, self._layers, self._oldest)

    @property
    def is_flushing(self) -> bool:
        return self._flush is not None and not self._flush.run.done()

    def tidy(self, folder: Folder) -> None:
        """Take in the runs that are finished. After one, let expired runs go, and merge others.

        Raises:
            StorageError: If a flush has failed. Its layers stay, to be tried again.
        """
        has_new_run = False
        if (job := self._flush) and job.run.done():
            self._flush, has_new_run = None, True
            self._replace(job.layers, [job.run.result()])
        if (job := self._merge) and job.run.done():
            self._merge, error = None, job.run.exception()
            if isinstance(error, StorageError) and not isinstance(error, DamagedRun):
                log.warning("%s Until then its files are not merged, which slows it.", error)
            else:
                has_new_run = True
                self._replace(job.layers, [job.run.result()])
        if not has_new_run or self._merge or self._flush:
            return
        while self._runs and self._runs[0].newest < self._kept_from:
            self._replace(self._layers[:1], [])
        runs = self._runs
        for first, run in enumerate(runs):
            if (1 + _MERGED_AT) * run.nbytes <= size_of(runs[first:]) <= _LARGEST_RUN:
                self._merge = self._begin(runs[first:], folder, _MERGING)
                return

    def _begin(self, layers: Sequence[Layer], folder: Folder, turn: threading.Semaphore) -> _Job:
        # Over an older layer, an expired row must stay, to hide any row that its key has there.
        kept_from = self._kept_from if layers[0] is self._layers[0] else NEVER
        job = _Job(list(layers), Future())
        arguments = weakref.ref(job.run), folder, job.layers, kept_from, turn
        # A daemon, since a process that is ending has no use for the run.
        threading.Thread(target=_write, args=arguments, name="history", daemon=True).start()
        return job

    def _is_merging(self, run: Run) -> bool:
        return self._merge is not None and run in self._merge.layers

    @property
    def _kept_from(self) -> int:
        return min(self._oldest, self._held_at - self._lifetime)

    @property
    def _runs(self) -> list[Run]:
        return [each for each in self._layers if isinstance(each, Run)]

    @property
    def _memtables(self) -> list[Memtable]:
        return [each for each in self._layers if isinstance(each, Memtable)]

    def _stack(self, layers: Sequence[Layer], capacity: int) -> None:
        """Put an empty memtable on some layers."""
        self._top = Memtable(len(self._blank), capacity)
        self._set_layers([*layers, self._top])

    def _replace(self, old: list[Layer], new: list[Run]) -> None:
        first = self._layers.index(old[0])
        self._set_layers([*self._layers[:first], *new, *self._layers[first + len(old) :]])
        if size_of(old) >= _SLOW_TO_FREE:  # a decision may be waiting for this thread
            threading.Thread(target=old.clear, name="history", daemon=True).start()

    def _set_layers(self, layers: list[Layer]) -> None:
        self._layers, self._spare = layers, self._blank.copy()
        first_run, end = access.TOP + len(self._memtables), access.TOP + len(layers)
        rows = self._blank.ctypes.data, self._spare.ctypes.data
        addresses = (each.address for each in reversed(layers))
        self._fields = np.array([len(self._blank), self._oldest, *rows, first_run, end, *addresses])
        self._handle = self._fields.ctypes.data


def _write(
    awaited: weakref.ref[Future[Run]],
    folder: Folder,
    layers: list[Layer],
    kept_from: int,
    turn: threading.Semaphore,
) -> None:
    """Write a run for a future, but stop once nobody holds that, as when its table is dropped."""
    with turn:
        try:
            run = write_run(folder, layers, kept_from, is_wanted=lambda: awaited() is not None)
            (awaited() or Future()).set_result(run)
        except Exception as error:
            (awaited() or Future()).set_exception(error.with_traceback(None))
