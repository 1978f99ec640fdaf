"""Files in a folder or an object store. What is written is durable, and errors name the file."""

import os
import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from ...streams.errors import ConfigError, StorageError, StoreUnavailableError

_T = TypeVar("_T")

_WRITERS = 8
_CHUNK = 8 << 20
_READS = 3  # that fail, before a file is taken to be damaged
# Trying a dictionary on any other column takes longer than all the rest of its writing.
_DICTIONARY_COLUMNS = {
    "kind",
    "model",
    "shard",
    "threshold",
    "window",
    "applied_window",
    "partition",
    "commit",
}
# How Arrow introduces an error of S3's, Azure's or Google's client.
_OF_THE_SERVICE = re.compile(r"AWS Error|Azure Error|google::cloud::Status")


class Stamp(NamedTuple):
    """A file's size in bytes and its time of writing, by which to tell that it was replaced."""

    size: int
    written_ns: int

    @classmethod
    def of(cls, file: fs.FileInfo) -> "Stamp":
        return cls(file.size or 0, file.mtime_ns or 0)


class Store:
    """A thin layer over a `pyarrow.fs` file system. Paths are relative to its root.

    Args:
        uri: A local folder, or a URI such as `s3://bucket/prefix`.
    """

    def __init__(self, uri: str) -> None:
        self.filesystem, self.root = _connect(uri)
        self._local = isinstance(self.filesystem, fs.LocalFileSystem)
        self._uploads_are_atomic = self.filesystem.type_name in ("s3", "gcs")

    def locate(self, path: str) -> str:
        """The full path of a file or a folder."""
        return f"{self.root}/{path}".removesuffix("/")

    def exists(self, file: str) -> bool:
        with self.naming_errors("read", file):
            return self.filesystem.get_file_info(self.locate(file)).is_file

    def stamp(self, file: str) -> Stamp:
        with self.naming_errors("read", file):
            if not (found := self.filesystem.get_file_info(self.locate(file))).is_file:
                raise FileNotFoundError("there is no such file")
            return Stamp.of(found)

    def names(self, folder: str) -> list[str]:
        """The names in a folder. A missing folder has none."""
        with self.naming_errors("read", folder):
            selector = fs.FileSelector(self.locate(folder), allow_not_found=True)
            return [each.base_name for each in self.filesystem.get_file_info(selector)]

    def files_under(self, folder: str) -> list[str]:
        """The files in a folder and in those within it."""
        return sorted(self.stamps_under(folder))

    def stamps_under(self, folder: str) -> dict[str, Stamp]:
        """The files under a folder, each with its stamp."""
        with self.naming_errors("read", folder):
            selector = fs.FileSelector(self.locate(folder), allow_not_found=True, recursive=True)
            found = (each for each in self.filesystem.get_file_info(selector) if each.is_file)
            return {posixpath.relpath(each.path, self.root): Stamp.of(each) for each in found}

    def read_bytes(self, file: str) -> bytes:
        path = self.locate(file)
        with self.naming_errors("read", file), self.filesystem.open_input_file(path) as source:
            return source.read()

    def read_whole(self, file: str) -> bytes | None:
        """What `write_whole` wrote, or None. Azure shows an empty file while it is written.

        An object store is asked for a file's size, and then for so many bytes. If the file is
        replaced in between, it is read again.
        """
        path = self.locate(file)
        with self.naming_errors("read", file), suppress(FileNotFoundError):
            while True:
                with self.filesystem.open_input_file(path) as source:
                    try:
                        data = source.read()
                    except OSError:
                        if self.filesystem.get_file_info(path).size == source.size():
                            raise
                        continue
                if self._local or self.filesystem.get_file_info(path).size == len(data):
                    return data or None

    def read_whole_table(self, file: str) -> pa.Table | None:
        """`read_whole` for a small Parquet file, with its checksums verified."""
        if (data := self.read_whole(file)) is None:
            return None
        with self.naming_errors("read", file):
            return pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read()

    @contextmanager
    def parquet(self, file: str) -> Iterator[pq.ParquetFile]:
        """Open a Parquet file, whose pages are checked against their checksums as they are read."""
        path = self.locate(file)
        with self.naming_errors("read", file), self.filesystem.open_input_file(path) as source:
            yield pq.ParquetFile(source, page_checksum_verification=True)

    def read_table(
        self, file: str, schema: pa.Schema | None = None, defaults: Mapping[str, Any] | None = None
    ) -> pa.Table:
        """A Parquet file, with its checksums verified, `conformed` to any `schema`."""
        with self.parquet(file) as parquet:
            rows = parquet.read()
            return rows if schema is None else conformed(rows, schema, defaults)

    def scan(
        self,
        files: list[str],
        schema: pa.Schema,
        where: pc.Expression | None,
        columns: list[str] | None,
    ) -> pa.Table:
        """Some columns of the rows of several Parquet files that match `where`."""
        with self.finding_damage(files), self.naming_errors("read", ""):
            return self.dataset(files, schema).to_table(columns, where)

    def dataset(self, files: list[str], schema: pa.Schema) -> Any:
        """Several Parquet files as an Arrow dataset, which reads and checks them when scanned."""
        import pyarrow.dataset as ds  # which is slow to import, and of no use to a worker

        checked = ds.ParquetFileFormat(page_checksum_verification=True)  # type: ignore[call-arg]
        with self.naming_errors("read", ""):
            return ds.dataset(list(map(self.locate, files)), schema, checked, self.filesystem)

    @contextmanager
    def finding_damage(self, files: list[str]) -> Iterator[None]:
        """If a scan of `files` fails, raise the error of the one to blame, which a scan omits."""
        try:
            yield
        except StoreUnavailableError:
            raise
        except StorageError:
            for file in files:
                self.stamp(file)
            for file in files:
                deque(self.read_parts(file), maxlen=0)
            raise

    def read_parts(self, file: str) -> Iterator[pa.Table]:
        """The parts of a file that `write_parts` wrote, one at a time."""
        with self.parquet(file) as parquet:
            yield from map(parquet.read_row_group, range(parquet.num_row_groups))

    def write(self, file: str, content: pa.Table | bytes) -> None:
        self._put(file, content)
        self._sync_folders(file)

    def write_all(self, contents: Mapping[str, pa.Table | bytes]) -> None:
        """Write files in parallel, since each write mostly waits for a disk or a store."""
        with ThreadPoolExecutor(_WRITERS, "archive") as writers:
            list(writers.map(self._put, contents, contents.values()))
        self._sync_folders(*contents)

    def write_parts(self, file: str, parts: Iterator[pa.Table]) -> None:
        """Write one Parquet file, of which only one part is in memory at a time."""
        if (first := next(parts, None)) is None:
            return
        options = _parquet_options(first.schema)
        with self._writing(file) as sink, pq.ParquetWriter(sink, first.schema, **options) as writer:
            for part in chain([first], parts):
                writer.write_table(part)
                # Synced all at once, a large file would hold up every commit on the same disk.
                self._sync(self.locate(file))
        self._sync_folders(file)

    def read_chunks(self, file: str) -> Iterator[bytes]:
        """A file of any size, a part at a time. It is opened at once."""

        def chunks(source: pa.NativeFile) -> Iterator[bytes]:
            with self.naming_errors("read", file), source:
                yield from iter(lambda: source.read(_CHUNK), b"")

        with self.naming_errors("read", file):
            return chunks(self.filesystem.open_input_stream(self.locate(file), compression=None))

    def write_chunks(self, file: str, chunks: Iterable[bytes]) -> None:
        with self._writing(file) as sink:
            for n, chunk in enumerate(chunks, 1):
                sink.write(chunk)
                if n % _WRITERS == 0:  # or Arrow would hold all that it has yet to upload
                    sink.flush()
        self._sync_folders(file)

    def write_chunks_whole(self, file: str, chunks: Iterable[bytes], temporary: str) -> None:
        """As `write_whole`, for a file of any size: S3 cannot move one of over 5 GB."""
        if self._uploads_are_atomic:
            # In a thread, since an interrupt would close the upload, and so publish half of it.
            with ThreadPoolExecutor(1, "upload") as thread:
                thread.submit(self.write_chunks, file, chunks).result()
        else:
            self.write_chunks(temporary, chunks)
            self.move(temporary, file)

    def link(self, path: Path, file: str) -> bool:
        """Give a local file a second name here, if that can be done without copying it."""
        with self.naming_errors("written", file):
            self._make_folders(file)
            if not self.shares_disk_with(path):
                return False
            try:
                os.link(path, self.locate(file))
            except OSError:  # across mounts, for one
                return False
            self._sync(self.locate(file))
        self._sync_folders(file)
        return True

    def shares_disk_with(self, path: Path) -> bool:
        """Whether the store is on the same file system as a local path, which need not exist."""
        return self._local and _device_of(Path(self.root)) == _device_of(path)

    def write_whole(self, file: str, data: pa.Table | bytes, temporary: str) -> None:
        """Write a file so that no reader sees half of it.

        It is written to `temporary` and moved, except to a store whose uploads are atomic.
        """
        if isinstance(data, bytes) and self._uploads_are_atomic:
            self.write(file, data)
            return
        self.write(temporary, data)
        self.move(temporary, file)

    def copy_from(self, source: "Store", file: str, temporary: str) -> None:
        """Copy another store's file to the same path here, whole or not at all."""
        chunks = source.read_chunks(file)
        try:
            self.write_chunks_whole(file, chunks, temporary)
        except StorageError:
            if self._uploads_are_atomic:  # but one whose source fails is published as it stands
                self.delete(file)
            raise

    def move(self, temporary: str, file: str) -> None:
        """Put a file in the place of another, of which readers see either the old or the new."""
        with self.naming_errors("written", file):
            self._make_folders(file)
            if self._local:
                self.filesystem.move(self.locate(temporary), self.locate(file))
            else:  # Azure can move a file only in an account with a hierarchical namespace
                self.filesystem.copy_file(self.locate(temporary), self.locate(file))
                self.delete(temporary)
        self._sync_folders(file)

    def delete(self, file: str) -> None:
        with self.naming_errors("tidied", file), suppress(FileNotFoundError):
            self.filesystem.delete_file(self.locate(file))

    def delete_folder(self, folder: str) -> None:
        with self.naming_errors("tidied", folder), suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.locate(folder))

    def _put(self, file: str, content: pa.Table | bytes) -> None:
        with self._writing(file) as sink:
            if isinstance(content, bytes):
                sink.write(content)
            else:
                pq.write_table(content, sink, **_parquet_options(content.schema))

    @contextmanager
    def _writing(self, file: str) -> Iterator[pa.NativeFile]:
        with self.naming_errors("written", file):
            self._make_folders(file)
            with self.filesystem.open_output_stream(self.locate(file)) as sink:
                yield sink
            self._sync(self.locate(file))

    def _sync_folders(self, *files: str) -> None:
        for folder in set(map(posixpath.dirname, files)):
            with self.naming_errors("written", folder):
                self._sync(self.locate(folder))

    def _make_folders(self, file: str) -> None:
        if self._local:
            folder = Path(self.locate(file)).parent
            missing = [each for each in (folder, *folder.parents) if not each.exists()]
            Path(self.root).mkdir(0o700, parents=True, exist_ok=True)  # a new archive is private
            folder.mkdir(parents=True, exist_ok=True)
            self._sync(*(str(each.parent) for each in missing))

    def _sync(self, *paths: str) -> None:
        """Flush files or folders to disk: a checkpoint must not name what a power cut can undo."""
        if not self._local or os.name != "posix":
            return
        for path in paths:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    @contextmanager
    def naming_errors(self, verb: str, file: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, pa.ArrowException) as error:
            is_outage = not self._local and _OF_THE_SERVICE.search(str(error))
            raise (StoreUnavailableError if is_outage else StorageError)(
                f"The archive cannot be {verb} at {self.locate(file)}: {str(error).rstrip('.')}."
            ) from error


def despite_replacement(read: Callable[[], _T]) -> _T:
    """Call `read`, and again if it fails: a file that `forget` replaces under it looks damaged."""
    for _ in range(_READS - 1):
        try:
            return read()
        except StoreUnavailableError:
            raise
        except StorageError:
            continue
    return read()


def _device_of(path: Path) -> int:
    return next(each for each in (path, *path.absolute().parents) if each.exists()).stat().st_dev


@lru_cache
def _connect(uri: str) -> tuple[fs.FileSystem, str]:
    """The process's one client for a store, since each makes connections and asks for keys."""
    try:
        return fs.FileSystem.from_uri(uri) if "://" in uri else (fs.LocalFileSystem(), uri)
    except (pa.ArrowException, OSError) as error:
        cause = str(error).replace(uri, "…")  # Arrow quotes the URI, which may hold a key
        raise ConfigError(f"storage.archive cannot be opened: {cause}") from None


def conformed(rows: pa.Table, schema: pa.Schema, defaults: Mapping[str, Any] | None) -> pa.Table:
    """Rows cast to `schema`. A column that they lack is filled with its value in `defaults`."""
    for position, field in enumerate(schema):
        if defaults and field.name in defaults and field.name not in rows.column_names:
            value = pa.scalar(defaults[field.name], field.type)
            rows = rows.add_column(position, field, pa.repeat(value, len(rows)))
    return rows.cast(schema)


class ParquetBuffer:
    """A Parquet file that is encoded in memory, a row group at a time."""

    def __init__(self, schema: pa.Schema) -> None:
        self._schema, self._sink = schema, pa.BufferOutputStream()
        self._writer = pq.ParquetWriter(self._sink, schema, **_parquet_options(schema))

    def add(self, rows: pa.Table) -> None:
        self._writer.write_table(rows.cast(self._schema))

    def finished(self) -> bytes:
        self._writer.close()
        return self._sink.getvalue().to_pybytes()


def _parquet_options(schema: pa.Schema) -> dict[str, Any]:
    return {
        "compression": "zstd",
        "write_page_checksum": True,
        "use_dictionary": [name for name in schema.names if name in _DICTIONARY_COLUMNS],
    }
