"""One commit's record. It is both the checkpoint in Kafka and the manifest in the archive."""

from collections.abc import Iterable
from typing import TypeVar

import msgspec

from ...streams.errors import StorageError
from ...streams.windowing.intake import Progress
from ..config.fingerprint import Fingerprint

FORMAT_VERSION = 1

_T = TypeVar("_T")


class StateSnapshot(msgspec.Struct, frozen=True):
    """History's tables, as they stood after the commit `sequence`."""

    sequence: int
    first_open: int
    last_scored: int | None
    files: dict[str, str]


class Scoring(msgspec.Struct, frozen=True):
    """All that a commit's scores depend on, but for the fingerprint, the inputs and the state."""

    model: str
    digest: str  # another registry has other models under the same versions
    device: str
    max_edges: int
    alerts: bool  # a backfill raises none


class Commit(msgspec.Struct, frozen=True, kw_only=True):
    """Paths are relative to the archive. A commit made without a broker has no offsets."""

    v: int = FORMAT_VERSION
    shard: int
    sequence: int  # from 0, with no gaps
    fingerprint: Fingerprint
    progress: Progress
    topic_ids: dict[str, str] = {}  # of the topics to which the offsets belong
    scoring: Scoring | None  # until there is a model
    unscored_from: int | None  # the first commit whose windows are yet to be scored
    tables: dict[str, str]  # the file that this commit adds to each table

    # All that a worker needs to go on from here:
    open_rows: dict[str, list[str]]  # the inputs of windows that are still open
    spilled: dict[str, int] = {}  # those of its files that stay on disk, and their first windows
    model_state: str | None
    sketches: dict[int, str] = {}  # the files of the last windows', on which to warm another model
    last_scored: int | None
    snapshot: StateSnapshot | None  # later commits' windows are applied to it again

    base: StateSnapshot | None  # what stands for the commits that retention has removed
    anchors: list[StateSnapshot]  # the next ones to do so
    unfinished: list[str] = []  # the files of a snapshot that is still being written

    @property
    def start(self) -> int:
        """The oldest commit that is retained."""
        return self.base.sequence + 1 if self.base else 0

    @property
    def in_backfill(self) -> bool:
        """Whether a backfill made it, and was yet to finish."""
        return not self.progress.offsets and self.progress.boundary is None

    @property
    def working_files(self) -> list[str]:
        files = [file for each in self.open_rows.values() for file in each]
        for snapshot in filter(None, (self.snapshot, self.base, *self.anchors)):
            files += snapshot.files.values()
        return [*files, *filter(None, [self.model_state]), *set(self.sketches.values())]

    def snapshot_before(self, window: int) -> StateSnapshot | None:
        """The nearest from which history can be brought up to `window`."""
        saved = [each for each in (*self.anchors, self.snapshot) if each]
        return next((each for each in reversed(saved) if each.first_open <= window), self.base)

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def decode(cls, data: bytes, place: str) -> "Commit":
        return decode_versioned(data, cls, place)


def files_of(commits: Iterable[Commit], table: str) -> list[str]:
    return [commit.tables[table] for commit in commits if table in commit.tables]


def decode_versioned(data: bytes, kind: type[_T], place: str) -> _T:
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).v) != FORMAT_VERSION:
            raise StorageError(f"{place} has format version {version}. Upgrade deftstream.")
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StorageError(f"{place} is damaged ({error}). Restore it from a backup.") from error


class _Versioned(msgspec.Struct):
    v: int
