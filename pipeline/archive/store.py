"""Files in a folder or an object store. What is written is durable, and errors name the file."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from ...streams.errors import ConfigError, StorageError


class Store:
    """Paths are relative to the root."""

    def __init__(self, uri: str) -> None:
        try:
            self.filesystem, self.root = (
                fs.FileSystem.from_uri(uri) if "://" in uri else (fs.LocalFileSystem(), uri)
            )
        except (pa.ArrowException, OSError) as error:
            # Arrow quotes the URI, which may hold a key.
            cause = str(error).replace(uri, "…")
            raise ConfigError(f"storage.archive cannot be opened: {cause}") from None
        self._local = isinstance(self.filesystem, fs.LocalFileSystem)

    def locate(self, path: str) -> str:
        return f"{self.root}/{path}".removesuffix("/")

    def exists(self, file: str) -> bool:
        with self._explaining("read", file):
            return self.filesystem.get_file_info(self.locate(file)).is_file

    def names(self, folder: str) -> list[str]:
        with self._explaining("read", folder):
            selector = fs.FileSelector(self.locate(folder), allow_not_found=True)
            return [each.base_name for each in self.filesystem.get_file_info(selector)]

    def read_bytes(self, file: str) -> bytes:
        path = self.locate(file)
        with self._explaining("read", file), self.filesystem.open_input_file(path) as source:
            return source.read()

    def read_table(self, file: str, schema: pa.Schema | None = None) -> pa.Table:
        with self._explaining("read", file):
            with self.filesystem.open_input_file(self.locate(file)) as source:
                rows = pq.ParquetFile(source, page_checksum_verification=True).read()
            return rows if schema is None else rows.cast(schema)

    def write(self, file: str, content: pa.Table | bytes) -> None:
        with self._explaining("written", file):
            self._make_room(file)
            with self.filesystem.open_output_stream(self.locate(file)) as sink:
                if isinstance(content, bytes):
                    sink.write(content)
                else:
                    pq.write_table(content, sink, compression="zstd", write_page_checksum=True)
            self._sync(self.locate(file), self.locate(posixpath.dirname(file)))

    def write_whole(self, file: str, data: bytes, draft: str) -> None:
        """No reader sees half of it. An object store promises that for every write."""
        if not self._local:
            self.write(file, data)
            return
        self.write(draft, data)
        with self._explaining("written", file):
            self._make_room(file)
            self.filesystem.move(self.locate(draft), self.locate(file))
            self._sync(self.locate(posixpath.dirname(file)))

    def delete(self, file: str) -> None:
        with self._explaining("tidied", file), suppress(FileNotFoundError):
            self.filesystem.delete_file(self.locate(file))

    def delete_folder(self, folder: str) -> None:
        with self._explaining("tidied", folder), suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.locate(folder))

    def _make_room(self, file: str) -> None:
        if self._local:
            folder = Path(self.locate(file)).parent
            missing = [each for each in (folder, *folder.parents) if not each.exists()]
            folder.mkdir(parents=True, exist_ok=True)
            self._sync(*(str(each.parent) for each in missing))

    def _sync(self, *paths: str) -> None:
        """A checkpoint must never name a file that a power cut can take back."""
        for path in paths if self._local and os.name == "posix" else ():
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    @contextmanager
    def _explaining(self, verb: str, file: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, pa.ArrowException) as error:
            raise StorageError(
                f"The archive cannot be {verb} at {self.locate(file)}: {str(error).rstrip('.')}."
            ) from error
