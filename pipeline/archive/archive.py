"""The archive's files.

    shard-0/manifests/<sequence>.json             a commit; readers follow these only
    shard-0/<table>/<sequence>-<writer>.parquet   that commit's rows
    shard-0/working/<sequence>-<writer>-<name>    what the worker needs to go on

Each writer has a name of its own, so one that has been fenced cannot overwrite another's files.
"""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from ...streams.errors import ConfigError, StorageError
from ...streams.times import TimeAxis
from ..schemas import ARCHIVED, for_files
from .commit import Commit


class Archive:
    def __init__(self, uri: str, axis: TimeAxis, shard: int = 0) -> None:
        try:
            self.filesystem, self._root = (
                fs.FileSystem.from_uri(uri) if "://" in uri else (fs.LocalFileSystem(), uri)
            )
        except (pa.ArrowException, OSError) as error:
            raise ConfigError(f"storage.archive cannot be opened: {error}") from error
        self.axis, self.shard = axis, shard
        self._writer = uuid.uuid4().hex[:12]

    def __str__(self) -> str:
        return self._root

    def locate(self, file: str) -> str:
        return f"{self._root}/{file}"

    def add(self, sequence: int, table: str, rows: pa.Table) -> str:
        """Write rows for one of the ARCHIVED tables, and return the file."""
        file = f"shard-{self.shard}/{table}/{sequence:012}-{self._writer}.parquet"
        self._write_table(file, rows.cast(for_files(ARCHIVED[table], self.axis)))
        return file

    def add_working(self, sequence: int, name: str, content: pa.Table | bytes) -> str:
        file = f"shard-{self.shard}/working/{sequence:012}-{self._writer}-{name}"
        if isinstance(content, bytes):
            self._write_bytes(file, content)
        else:
            self._write_table(file, content)
        return file

    def publish(self, commit: Commit) -> None:
        """Write a commit's manifest, and delete what it replaces. Doing so twice does no harm."""
        manifest = self._manifest(commit.sequence)
        if not self.exists(manifest):
            draft = f"{manifest}.{self._writer}.draft"
            self._write_bytes(draft, commit.encode())
            with self._explaining("written", manifest):
                self.filesystem.move(self.locate(draft), self.locate(manifest))
                self._sync(str(PurePosixPath(manifest).parent))
        for file in commit.obsolete:
            with self._explaining("tidied", file), suppress(FileNotFoundError):
                self.filesystem.delete_file(self.locate(file))

    def read(self, file: str, table: str | None = None) -> pa.Table:
        """A file's rows. Those of one of the ARCHIVED tables get their times back as ticks."""
        with (
            self._explaining("read", file),
            self.filesystem.open_input_file(self.locate(file)) as source,
        ):
            rows = pq.ParquetFile(source).read()
            return rows if table is None else rows.cast(ARCHIVED[table])

    def read_bytes(self, file: str) -> bytes:
        with (
            self._explaining("read", file),
            self.filesystem.open_input_file(self.locate(file)) as source,
        ):
            return source.read()

    def exists(self, file: str) -> bool:
        with self._explaining("read", file):
            return self.filesystem.get_file_info(self.locate(file)).is_file

    def commit(self, sequence: int) -> Commit | None:
        manifest = self._manifest(sequence)
        if not self.exists(manifest):
            return None
        return Commit.decode(self.read_bytes(manifest), self.locate(manifest))

    def commits(self, start: int = 0, stop: int | None = None) -> Iterator[Commit]:
        for sequence in range(start, self.length() if stop is None else stop):
            if (commit := self.commit(sequence)) is None:
                lost = self.locate(self._manifest(sequence))
                raise StorageError(f"The archive has lost {lost}. Restore it from a backup.")
            yield commit

    def length(self) -> int:
        """The number of commits."""
        folder = f"shard-{self.shard}/manifests"
        with self._explaining("read", folder):
            found = self.filesystem.get_file_info(
                fs.FileSelector(self.locate(folder), allow_not_found=True)
            )
        names = [each.base_name.removesuffix(".json") for each in found]
        return max((int(name) + 1 for name in names if name.isdecimal()), default=0)

    def _manifest(self, sequence: int) -> str:
        return f"shard-{self.shard}/manifests/{sequence:012}.json"

    def _write_table(self, file: str, rows: pa.Table) -> None:
        with self._creating(file) as sink:
            pq.write_table(rows, sink, compression="zstd")

    def _write_bytes(self, file: str, data: bytes) -> None:
        with self._creating(file) as sink:
            sink.write(data)

    @contextmanager
    def _creating(self, file: str) -> Iterator[pa.NativeFile]:
        folder = str(PurePosixPath(file).parent)
        with self._explaining("written", file):
            self.filesystem.create_dir(self.locate(folder))
            with self.filesystem.open_output_stream(self.locate(file)) as sink:
                yield sink
            self._sync(file, folder)

    def _sync(self, *paths: str) -> None:
        """A checkpoint must never name a file that a power cut can take back."""
        if isinstance(self.filesystem, fs.LocalFileSystem) and os.name == "posix":
            for path in paths:
                descriptor = os.open(Path(self.locate(path)), os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    @contextmanager
    def _explaining(self, verb: str, file: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise StorageError(
                f"The archive cannot be {verb} at {self.locate(file)}: {error}"
            ) from error
