"""Merges old commits into segments, so that an archive's files grow far slower than its age.

A segment starts at a multiple of its length, which is 16 commits times a power of 8. So any two
writers, such as a worker and one that it has fenced, write the same rows under the same names,
and nothing is deleted until a segment that holds it is whole.
"""

import uuid
from collections.abc import Callable, Iterator
from itertools import count

import pyarrow as pa

from ...streams.errors import StorageError
from ..archive import ARCHIVED, COMMIT, MANIFESTS, Archive, Commit, Contents, for_files
from ..erasure import ErasureStore

_SHORTEST, _FAN_IN = 16, 8
# The latest commits stay as they are, for those who follow the stream.
_LEFT_ALONE = 16
# Segments are merged no further than this, so that `forget` never has to rewrite much.
_MOST_BYTES = 256 << 20
# A reader of one commit reads a whole row group.
_GROUP_BYTES, _MANIFESTS_GROUP_BYTES = 4 << 20, 256 << 10


class _Abandoned(Exception):
    """Raised within a merge that is not to be finished."""


def compact(archive: Archive, should_stop: Callable[[], bool] = lambda: False) -> bool:
    """Merge all that is due in one shard, and return whether nothing is left for later.

    It waits for no one: a reader's lease, an erasure or an unfinished snapshot make it return.
    """
    erasures = ErasureStore(archive.store)
    erased = erasures.done_ids()

    def check() -> None:
        # Rows that were read before an erasure must not be written after it.
        if should_stop() or erasures.pending() or erasures.done_ids() != erased:
            raise _Abandoned

    try:
        while last := archive.last():
            check()
            # A snapshot may turn out an anchor, at which no segment may straddle.
            if last.unfinished or archive.segments.is_leased():
                return False
            archive.delete_merged()
            if not (segment := _next_segment(archive, last)):
                break
            _merge(archive, last, segment, check)
    except _Abandoned:
        return False
    return True


def is_due_after(commit: Commit) -> bool:
    """Whether this commit makes another segment due."""
    return (commit.sequence + 1) % _SHORTEST == 0


def _next_segment(archive: Archive, last: Commit) -> range | None:
    """The oldest run of segments that can be merged, or else of commits."""
    known = archive.segments.refresh()
    # Retention deletes whole segments.
    bounds = [last.start, *(anchor.sequence + 1 for anchor in last.anchors)]

    def is_due(segment: range) -> bool:
        is_old = last.start <= segment.start and segment.stop <= last.sequence + 1 - _LEFT_ALONE
        return is_old and not any(bound in segment[1:] for bound in bounds)

    for position, first in enumerate(known):
        parts = known[position : position + _FAN_IN]
        segment = range(first.start, first.start + _FAN_IN * len(first))
        is_whole = (
            sum(len(each) == len(first) and each.start in segment for each in parts) == _FAN_IN
        )
        if is_whole and segment.start % len(segment) == 0 and is_due(segment):
            sizes = (archive.segments.contents(each).sizes.values() for each in parts)
            if sum(map(sum, sizes)) <= _MOST_BYTES:
                return segment
    starts = (each for each in archive.unmerged() if each % _SHORTEST == 0)
    return next(filter(is_due, (range(start, start + _SHORTEST) for start in starts)), None)


def _merge(archive: Archive, last: Commit, segment: range, check: Callable[[], None]) -> None:
    store, segments = archive.store, archive.segments
    commits = [c for _, c in zip(segment, archive.commits(last, segment.start), strict=False)]
    drafts = (f"{segments.folder(segment)}/{uuid.uuid4().hex}-{n}.draft" for n in count())
    for name in store.names(segments.folder(segment)):
        if name.endswith(".draft"):  # of a writer that was killed, or that will now fail
            store.delete(f"{segments.folder(segment)}/{name}")

    sizes = {}
    for table in sorted({MANIFESTS}.union(*(commit.tables for commit in commits))):
        draft, file, counts = next(drafts), segments.file(segment, table), []
        groups = _row_groups(archive, commits, table, check)
        store.write_parts(draft, (counts.append(len(each)) or each for each in groups))
        with store.parquet(draft) as written:
            if written.metadata.num_rows != sum(counts):
                raise StorageError(f"{store.locate(draft)} does not hold what was written to it.")
        check()
        store.move(draft, file)
        sizes[table] = store.stamp(file).size
    segments.publish(segment, Contents(sizes))


def _row_groups(
    archive: Archive, commits: list[Commit], table: str, check: Callable[[], None]
) -> Iterator[pa.Table]:
    """A table's rows in groups of whole commits, each row with its commit's sequence number."""
    limit = _MANIFESTS_GROUP_BYTES if table == MANIFESTS else _GROUP_BYTES
    group, size = [], 0
    for commit in commits:
        if table == MANIFESTS:
            rows = pa.table({"manifest": [commit.encode()]})
        elif table in commit.tables:
            rows = archive.rows(commit, table).cast(for_files(ARCHIVED[table], archive.axis))
        else:
            continue
        if group and size + rows.nbytes > limit:
            check()
            yield pa.concat_tables(group)
            group, size = [], 0
        group.append(rows.append_column(COMMIT, pa.repeat(commit.sequence, len(rows))))
        size += rows.nbytes
    yield pa.concat_tables(group)
