"""Copies an archive as it stands at one commit of each shard, while workers go on writing.

A plain copy will not do: each commit deletes working files, and compaction moves rows.
"""

import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

import msgspec

from ...streams.errors import ConfigError, StorageError
from ..archive import (
    ARCHIVED,
    MANIFESTS,
    Archive,
    Commit,
    MetadataStore,
    Store,
    despite_compaction,
    despite_replacement,
)
from ..config import FORMAT_VERSION
from ..erasure import ErasureStore

_LABEL = "backup.json"
_NOT_SHARED = re.compile(rf"shard-\d+|heartbeats|{_LABEL}|.*\.draft")


class _Label(msgspec.Struct, frozen=True):
    """Marks a place as the backup of one archive, so that nothing else is ever overwritten."""

    of: str
    is_whole: bool = True
    v: int = FORMAT_VERSION


@dataclass(slots=True)
class BackupReport:
    """What a backup holds, and what it took to bring it up to date.

    Attributes:
        commits: The last commit of each shard.
    """

    commits: dict[int, int] = field(default_factory=dict)
    files: int = 0
    copied_files: int = 0
    copied_bytes: int = 0


def back_up(archive: Archive, uri: str) -> BackupReport:
    """Make `uri` a copy of the archive. Of an earlier backup there, it keeps what is unchanged."""
    target = Archive(uri, archive.axis)
    copier = _Copier(archive.store, target.store)
    _require_place_for(archive, target)
    erasures = ErasureStore(archive.store)
    erased = erasures.done_ids()
    if erasures.pending():
        raise ConfigError("An erasure is not finished. Wait, or run `deftstream forget --yes`.")
    target.store.write(_LABEL, msgspec.json.encode(_Label(str(archive), is_whole=False)))
    # These first: the trainer and the webhook note how far they have read, and must not be ahead.
    for name in archive.store.names(""):
        if not _NOT_SHARED.fullmatch(name):
            copier.copy_folder(name)
    for shard in archive.shards():
        with shard.segments.lease():
            if last := despite_compaction([shard.segments], partial(_copy_shard, shard, copier)):
                copier.report.commits[shard.shard] = last.sequence
    unwanted = set(target.store.files_under("")) - copier.wanted - {_LABEL}
    for file in sorted(unwanted, key=lambda file: not file.endswith(".json")):  # manifests first
        target.store.delete(file)
    in_use = {str(folder) for file in copier.wanted for folder in PurePosixPath(file).parents}
    for folder in {str(PurePosixPath(file).parent) for file in unwanted} - in_use:
        target.store.delete_folder(folder)
    if erasures.pending() or erasures.done_ids() != erased:
        raise ConfigError(
            f"`forget` has rewritten files while they were copied to {target}. Once it is "
            "finished, run the backup again."
        )
    target.store.write(_LABEL, msgspec.json.encode(_Label(str(archive))))
    copier.report.files = len(copier.wanted)
    return copier.report


def require_whole(archive: Archive) -> None:
    """Refuse an archive that has been restored from a backup that was cut short."""
    if (label := MetadataStore(archive.store).read(_LABEL, _Label)) and not label.is_whole:
        raise StorageError(
            f"The archive at {archive} is a backup that was cut short, so files may be missing. "
            f"Restore another. If there is none, delete its {_LABEL}, and run `deftstream verify`."
        )


def _require_place_for(archive: Archive, target: Archive) -> None:
    if f"{target}/".startswith(f"{archive}/"):
        raise ConfigError(f"{target} is within the archive. Choose a place apart from it.")
    label = MetadataStore(target.store).read(_LABEL, _Label)
    if target.store.names("") and (label is None or label.of != str(archive)):
        raise ConfigError(f"{target} is neither empty nor a backup of {archive}. Choose another.")
    if not any(shard.last() for shard in archive.shards()):
        raise ConfigError(f"The archive at {archive} holds no commit. Check storage.archive.")
    for shard in target.shards():
        saved, own = shard.last(), archive.for_shard(shard.shard).last()
        if saved and (own is None or own.sequence < saved.sequence):
            raise ConfigError(
                f"The backup at {target} is ahead of the archive, so it stays as it is. Restore "
                "it, or back up to another place."
            )


class _Copier:
    """Copies the files that the target lacks, or has in an older form."""

    def __init__(self, source: Store, target: Store) -> None:
        self.report, self.wanted = BackupReport(), set()
        self._source, self._target, self._had = source, target, target.stamps_under("")

    def copy(self, files: Iterable[str]) -> None:
        for file in files:
            stamp, had = self._source.stamp(file), self._had.get(file)
            if not (had and had.size == stamp.size and had.written_ns >= stamp.written_ns):
                self._target.copy_from(self._source, file, f"{uuid.uuid4().hex}.draft")
                self._had[file] = stamp
                self.report.copied_files += 1
                self.report.copied_bytes += stamp.size
            self.wanted.add(file)

    def copy_folder(self, folder: str) -> None:
        """Copy a folder whose writers replace files, and move rows from one file to a new one."""
        done: set[str] = set()
        while True:
            files = [file for file in self._source.files_under(folder) if file not in done]
            gone = [f for f in files if not (f.endswith(".draft") or self._copy_replaced(f))]
            if not gone:
                return
            done |= set(files) - set(gone)

    def _copy_replaced(self, file: str) -> bool:
        """Copy one version of a file, and never parts of two. Return whether it still exists."""
        while True:
            try:
                despite_replacement(partial(self.copy, [file]))
                if self._source.stamp(file).size == self._had[file].size:
                    return True
            except StorageError:
                if self._source.exists(file):
                    raise
                self.wanted.discard(file)
                return False


def _copy_shard(shard: Archive, copier: _Copier) -> Commit | None:
    while last := shard.last():
        wanted = set(copier.wanted)
        try:
            copier.copy(sorted(last.working_files, reverse=True))  # the newest last the least
            for files in shard.files(last.retained, [*ARCHIVED, MANIFESTS]).values():
                copier.copy(files)
            copier.copy(shard.manifest_files(last.retained))
            return last
        except StorageError:
            copier.wanted = wanted
            if shard.last() == last:
                raise
    return None
