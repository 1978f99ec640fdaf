"""Segments, the ranges of commits that compaction has merged, and the rules of retention.

    shard-0/segments/<first>-<last>.json             says that the segment is whole
    shard-0/segments/<first>-<last>/<table>.parquet  its commits' rows, with the column `commit`
    shard-0/segments/<first>-<last>/manifests.parquet
    shard-0/readers/<expiry>-<id>                    a lease: compaction waits for that reader

Two segments are either apart or one within the other, and the larger is the one that is read.
"""

import re
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from ...streams.errors import StorageError
from ..config import FORMAT_VERSION
from .commit import StateSnapshot, decode_versioned
from .store import Store, despite_replacement

_T = TypeVar("_T")

COMMIT = pa.field("commit", pa.int64())
MANIFESTS = "manifests"

_NAME = re.compile(r"(\d{12})-(\d{12})(\.json)?")
_LEASE_S = 3_600


class Contents(msgspec.Struct, frozen=True):
    """What a segment's JSON file says: the size in bytes of each table's file."""

    sizes: dict[str, int]
    v: int = FORMAT_VERSION


class _RowGroups(NamedTuple):
    """Cached row groups of a file, with all the rows of `commits`. Valid while `stamp` holds."""

    file: str
    stamp: object
    commits: range
    rows: pa.Table


class Segments:
    """One shard's segments. Each is known by the range of its commits' sequence numbers.

    Attributes:
        known: The complete segments that no larger one contains, in order, at the last `refresh`.
    """

    def __init__(self, store: Store, shard: int) -> None:
        self.known: list[range] = []
        self._store, self._folder = store, f"shard-{shard}/segments"
        self._readers = f"shard-{shard}/readers"
        self._last_read: dict[str, _RowGroups] = {}  # by table, since most readers go in order

    def refresh(self) -> list[range]:
        """List the store again, and return the new `known`."""
        outermost = []
        for segment in self.listed(whole=True):
            if not outermost or segment.start >= outermost[-1].stop:
                outermost.append(segment)
        self.known = outermost
        return outermost

    def listed(self, *, whole: bool) -> list[range]:
        """The segments in the store, in order, with each before the segments that it contains.

        With `whole`, only published segments are listed. Otherwise, unfinished ones are too.
        """
        names = filter(None, map(_NAME.fullmatch, self._store.names(self._folder)))
        found = {range(int(each[1]), int(each[2]) + 1) for each in names if each[3] or not whole}
        return sorted(found, key=lambda segment: (segment.start, -segment.stop))

    def holding(self, sequence: int) -> range | None:
        return next((segment for segment in self.known if sequence in segment), None)

    def folder(self, segment: range) -> str:
        return f"{self._folder}/{segment.start:012}-{segment.stop - 1:012}"

    def file(self, segment: range, table: str) -> str:
        return f"{self.folder(segment)}/{table}.parquet"

    def contents(self, segment: range) -> Contents:
        file = f"{self.folder(segment)}.json"
        return decode_versioned(self._store.read_bytes(file), Contents, self._store.locate(file))

    def publish(self, segment: range, contents: Contents) -> None:
        """Show a segment, whose tables have been written, to readers."""
        folder = self.folder(segment)
        draft = f"{folder}/{uuid.uuid4().hex}.draft"
        self._store.write(draft, msgspec.json.encode(contents))
        self._store.move(draft, f"{folder}.json")

    def delete(self, segment: range) -> None:
        self._store.delete(f"{self.folder(segment)}.json")
        self._store.delete_folder(self.folder(segment))

    def rows(self, segment: range, table: str, sequence: int) -> pa.Table:
        """One commit's rows of a table, with the columns of its own file."""
        file, found = self.file(segment, table), self._last_read.get(table)
        stamp = self._store.stamp(file)  # `forget` replaces a file under its name
        if not (found and found[:2] == (file, stamp) and sequence in found.commits):
            found = self._last_read[table] = _RowGroups(file, stamp, *self._read(file, sequence))
        commits = found.rows[COMMIT.name].to_numpy()
        start, stop = np.searchsorted(commits, [sequence, sequence + 1]).tolist()
        return found.rows.slice(start, stop - start).drop_columns(COMMIT.name)

    @contextmanager
    def lease(self) -> Iterator[None]:
        """Hold compaction off, for an hour at most. A reader that may not write goes without."""
        file = f"{self._readers}/{int(time.time()) + _LEASE_S}-{uuid.uuid4().hex}"
        with suppress(StorageError):
            self._store.write(file, b"")
        try:
            yield
        finally:
            with suppress(StorageError):
                self._store.delete(file)

    def is_leased(self) -> bool:
        """Whether any reader has a lease. Those that have expired are deleted."""
        leased = False
        for name in self._store.names(self._readers):
            expiry = name.partition("-")[0]
            if expiry.isdecimal() and int(expiry) > time.time():
                leased = True
            else:
                self._store.delete(f"{self._readers}/{name}")
        return leased

    def _read(self, file: str, sequence: int) -> tuple[range, pa.Table]:
        """Read the row groups with a commit's rows. Return the commits they cover, and the rows."""
        with self._store.parquet(file) as parquet:
            column, spans = parquet.metadata.num_columns - 1, {}
            for n in range(parquet.num_row_groups):
                bounds: Any = parquet.metadata.row_group(n).column(column).statistics
                if bounds and bounds.min <= sequence <= bounds.max:
                    spans[n] = range(bounds.min, bounds.max + 1)
            if not spans:
                raise ValueError(f"it lacks commit {sequence}")
            commits = spans[min(spans)] if len(spans) == 1 else range(sequence, sequence + 1)
            return commits, parquet.read_row_groups(list(spans)).combine_chunks()


def despite_compaction(shards: Sequence[Segments], read: Callable[[], _T]) -> _T:
    """Call `read`, and again under a lease if compaction has taken files from under it."""
    return despite_replacement(lambda: _leasing_on_failure(shards, read))


def _leasing_on_failure(shards: Sequence[Segments], read: Callable[[], _T]) -> _T:
    with ExitStack() as leases:
        listed, is_leased = [each.refresh() for each in shards], False
        while True:
            try:
                return read()
            except StorageError:
                if listed == [each.refresh() for each in shards]:
                    raise
            for each in () if is_leased else shards:
                leases.enter_context(each.lease())
            listed, is_leased = [each.refresh() for each in shards], True


# Which snapshots the archive keeps, and which commits under `storage.retention`. A window can be
# recomputed only from the history before it. So four times in each span of the retention, a
# snapshot of history is kept as an *anchor*. Once an anchor is a whole span old it becomes the
# *base*, and the commits before it are deleted.

_ANCHORS_IN_A_SPAN = 4
# A snapshot goes once its neighbours are no further apart than this share of their age.
_GAP_TO_AGE = 1 / 2


def anchor_is_due(newest: StateSnapshot | None, first_open: int, windows: int | None) -> bool:
    """Whether the next snapshot should be kept as an anchor.

    Args:
        newest: The newest anchor, or else the base, if there is either.
        first_open: The first window that has not closed.
        windows: The retention, in windows. None keeps everything, and so needs no anchors.
    """
    if windows is None:
        return False
    return not newest or (first_open - newest.first_open) * _ANCHORS_IN_A_SPAN >= windows


def expire(
    base: StateSnapshot | None, anchors: list[StateSnapshot], first_open: int, windows: int | None
) -> tuple[StateSnapshot | None, list[StateSnapshot]]:
    """The new base and anchors. The newest anchor at least `windows` old becomes the base."""
    if windows is None:
        return base, []
    old = [each for each in anchors if each.first_open <= first_open - windows]
    return old[-1] if old else base, anchors[len(old) :]


def thin_out(earlier: list[StateSnapshot], latest: StateSnapshot, most: int) -> list[StateSnapshot]:
    """Choose at most `most` of the `earlier` snapshots to keep.

    The gaps between them grow with their age. So the time to replay up to a window depends on that
    window's age, and not on the stream's.
    """
    kept = [*earlier, latest]

    def gap_to_age(position: int) -> float:
        before, after = kept[position - 1].first_open, kept[position + 1].first_open
        return (after - before) / (latest.first_open - after + 1)

    while len(kept) > 2:
        position = min(range(1, len(kept) - 1), key=gap_to_age)
        if len(kept) - 1 <= most and gap_to_age(position) > _GAP_TO_AGE:
            break
        del kept[position]
    return kept[:-1][:most]
