"""Searches the archive's edges by id, for the labels that more than one edge could claim."""

from collections.abc import Iterator
from threading import Lock

from ...streams.errors import StorageError
from ..labels.precedence import matches
from ..labels.subjects import Subjects
from ..state.keys import Keys
from .archive import Archive
from .commit import Commit
from .reading import last_with_open_rows, open_rows

_CACHED_EDGES = 5_000_000  # of 24 bytes each


class ArchiveEdgeFinder:
    """An `EdgeFinder` over one shard. Threads may share it, and its cache of files.

    Attributes:
        last: The commit up to which it reads, that commit's open windows included. A caller that
            follows the archive moves it on.
    """

    def __init__(self, archive: Archive, last: Commit | None = None) -> None:
        self._archive, self.last = archive, last
        self._cache: dict[str, Subjects] = {}
        self._cached_edges, self._lock = 0, Lock()

    def __call__(self, keys: Keys, windows: range) -> Subjects:
        parts = self._parts(windows)
        return Subjects.concat(part.take(matches(keys, part.keys)[1]) for part in parts)

    def _parts(self, windows: range) -> Iterator[Subjects]:
        if (last := self.last) is None or windows.start > last.progress.first_open:
            return
        if windows.stop > last.progress.first_open:
            try:
                open_edges = open_rows(self._archive, last, "edges")
            except StorageError:  # a running worker has replaced those files
                newer, open_edges = last_with_open_rows(self._archive, "edges")
                last = newer or last
            yield Subjects.of(open_edges).sorted_by_key()
        for commit in self._archive.commits_from(last, windows.start):
            if "edges" in commit.tables:
                with self._lock:
                    edges = self._read(commit)
                yield edges
            if commit.progress.first_open >= windows.stop:
                return

    def _read(self, commit: Commit) -> Subjects:
        if (edges := self._cache.get(file := commit.tables["edges"])) is None:
            rows = self._archive.rows(commit, "edges")
            edges = self._cache[file] = Subjects.of(rows).sorted_by_key()
            self._cached_edges += len(edges)
            while self._cached_edges > _CACHED_EDGES:
                self._cached_edges -= len(self._cache.pop(next(iter(self._cache))))
        return edges
