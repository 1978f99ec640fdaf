"""The local folder of runs, which any number of processes may share.

A process holds a shared lock on each file that it uses. So a file that nobody has locked is left
over, as from a killed process, and whoever next creates a file deletes it.
"""

import errno
import fcntl
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....streams.errors import StorageError

SUFFIX = ".run"
_SYNCED_FROM = 1 << 20  # bytes in one write
_CHUNK = 8 << 20
_WITH_MARGIN = 1.25


class HeldFile:
    """An open file under a shared lock, for as long as this object lives.

    Args:
        is_new: Whether to create the file, and to delete it afterwards.
    """

    def __init__(self, path: Path, *, is_new: bool = False) -> None:
        self.path = path
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL if is_new else os.O_RDONLY
        self.descriptor = os.open(path, flags, 0o666)
        self.close = weakref.finalize(self, _close, self.descriptor, path if is_new else None)
        fcntl.flock(self.descriptor, fcntl.LOCK_SH)

    def chunks(self) -> Iterator[bytes]:
        offsets = range(0, os.fstat(self.descriptor).st_size, _CHUNK)
        return (os.pread(self.descriptor, _CHUNK, offset) for offset in offsets)

    def write_chunks(self, chunks: Iterable[bytes]) -> None:
        for chunk in chunks:
            self.write_at(os.fstat(self.descriptor).st_size, np.frombuffer(chunk, np.uint8))

    def write_at(self, offset: int, array: NDArray[Any]) -> None:
        data = array.view(np.uint8).data
        while data:
            written = os.pwrite(self.descriptor, data, offset)
            data, offset = data[written:], offset + written
        # Synced all at once, a large file would hold up every commit on the same disk.
        if array.nbytes >= _SYNCED_FROM:
            os.fsync(self.descriptor)


def _close(descriptor: int, unwanted: Path | None) -> None:
    if unwanted:
        unwanted.unlink(missing_ok=True)
    os.close(descriptor)


class Folder:
    """Where history keeps what is not in memory. It is made when it is first written to.

    Args:
        path: None stands for a temporary folder of this process.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path

    @property
    def path(self) -> Path:
        return self._path or Path(_temporary_folder(os.getpid()).name)

    def require_room(self, size: int) -> None:
        """Raise `StorageError` unless so many bytes fit, with some to spare for others."""
        with self._naming_errors():
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            if not self._has_room(size):
                self.sweep()
            if not self._has_room(size):
                raise OSError(errno.ENOSPC, f"There is no room for {size / 1e6:,.0f} MB more")

    @contextmanager
    def creating(self, size: int) -> Iterator[HeldFile]:
        """A new file of about so many bytes to fill, which is deleted at once if that fails."""
        self.require_room(size)
        with self._naming_errors():
            self.sweep()
            with self._locked():
                file = HeldFile(self.path / f"{uuid.uuid4().hex}{SUFFIX}", is_new=True)
            try:
                yield file
            except BaseException:
                file.close()
                raise

    def sweep(self, *, deep: bool = False) -> None:
        """Delete the files that no process is using: if `deep`, those in its folders too."""
        with suppress(FileNotFoundError), self._locked():
            for path in self.path.glob(f"*{SUFFIX}"):
                with suppress(BlockingIOError, FileNotFoundError), path.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink()
        for inner in self.path.glob("shard-*") if deep else ():
            Folder(inner).sweep()

    def _has_room(self, size: int) -> bool:
        return shutil.disk_usage(self.path).free >= size * _WITH_MARGIN

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"History cannot be written to {self.path}: {error.strerror or error}. Nothing is "
                "lost. Make room there, or set runtime.disk to another folder."
            ) from error

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keeps a sweep from falling between a file's creation and its lock."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


@cache
def _temporary_folder(process: int) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=f"deftstream-{process}-", ignore_cleanup_errors=True)
