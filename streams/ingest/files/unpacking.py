"""Finds the plain files of an export, which may be compressed, archived, or split in a folder.

No line of a text file is read past the size limit.
"""

import bz2
import gzip
import lzma
import shutil
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import pyarrow as pa

from ...errors import SourceError
from ...records import encoding_of_file
from .table_reader import MAX_FILES, MAX_LINE, MAX_PACKINGS, require_usual_packing

FORMATS = "Save it as CSV, JSON Lines, Parquet, Avro, ORC or Arrow."

_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.input_stream(file, "zstd"),
    b"\x04\x22\x4d\x18": lambda file: pa.input_stream(file, "lz4"),
}
_TABLES = {".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".avro", ".orc", ".arrow", ".feather"}
_NOTES = ("readme", "license", "licence", "manifest")
# A folder with one of these keeps files that are no longer part of its table.
_TABLE_LOGS = ("_delta_log", ".hoodie", ".metadata.json")
_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, pa.ArrowException)
_ERRORS += (zipfile.BadZipFile, tarfile.TarError)


class PlainFile(NamedTuple):
    """A file that can be read as it is. `path` names it for the user, and `file` is where it is."""

    path: Path
    file: Path


class Unpacked:
    """An export's `files`, in the order of their names. Unpacked copies go with this object."""

    def __init__(self, path: Path) -> None:
        self._path, self._numbers = path, count()
        self._packed = self._unpacked = 0
        self._scratch: Path | None = None
        try:
            found = self._in_folder(path) if path.is_dir() else [PlainFile(path, path)]
            self._packed = sum(each.file.stat().st_size for each in found)
            self.files = sorted(plain for each in found for plain in self._unpack(each, 0))
        except _ERRORS as error:
            cause = getattr(error, "strerror", None) or error
            raise SourceError(f"{path} cannot be read: {cause}.") from error

    def _in_folder(self, folder: Path) -> list[PlainFile]:
        names = []
        for each in filter(Path.is_file, folder.rglob("*")):
            names.append(each.relative_to(folder).as_posix())
            self._require_few(len(names))
        return [PlainFile(folder / name, folder / name) for name in _tables_among(folder, names)]

    def _unpack(self, packed: PlainFile, depth: int) -> Iterator[PlainFile]:
        if not packed.file.is_file():
            raise SourceError(f"{packed.path} is not a regular file. {FORMATS}")
        with packed.file.open("rb") as file:
            head = file.read(512)
        decompress = next(
            (d for magic, d in _DECOMPRESSORS.items() if head.startswith(magic)), None
        )
        is_zip, is_tar = head.startswith(b"PK\x03\x04"), head[257:263] in (b"ustar\0", b"ustar ")
        if not (decompress or is_zip or is_tar):
            yield packed
            return
        if depth >= MAX_PACKINGS:
            raise SourceError(f"{packed.path} is packed over {MAX_PACKINGS} times. Unpack it.")
        if decompress:
            inner = [PlainFile(packed.path, self._copy(decompress(packed.file)))]
        else:
            inner = self._members(packed, is_zip=is_zip)
        if depth:
            packed.file.unlink()
        for each in inner:
            yield from self._unpack(each, depth + 1)

    def _members(self, packed: PlainFile, *, is_zip: bool) -> list[PlainFile]:
        """Members are copied under numbers, so that no name of theirs is ever written to."""
        archive: Any = zipfile.ZipFile(packed.file) if is_zip else tarfile.TarFile(packed.file)
        with archive:
            if is_zip:
                members = {each.filename: each for each in archive.filelist if not each.is_dir()}
            else:
                members = {each.name: each for each in archive if each.isfile()}
            if {"[Content_Types].xml", "content.xml"} & members.keys():
                raise SourceError(f"{packed.path} is a workbook. {FORMATS}")
            self._require_few(len(members))
            read = archive.open if is_zip else archive.extractfile
            return [
                PlainFile(packed.path / name.lstrip("/"), self._copy(read(members[name])))
                for name in _tables_among(packed.path, list(members))
            ]

    def _copy(self, source: Any) -> Path:
        if self._scratch is None:
            self._scratch = Path(tempfile.mkdtemp(prefix="deftstream-"))
            weakref.finalize(self, shutil.rmtree, self._scratch, ignore_errors=True)
        self._require_few(number := next(self._numbers))
        with source, (target := self._scratch / str(number)).open("wb") as sink:
            while block := source.read(1 << 20):
                self._unpacked += sink.write(block)
                require_usual_packing(self._path, self._packed, self._unpacked)
        return target

    def _require_few(self, files: int) -> None:
        if files > MAX_FILES:
            raise SourceError(f"{self._path} holds over {MAX_FILES:,} files. Merge them.")


def _tables_among(place: Path, names: list[str]) -> list[str]:
    """The files of a folder or an archive that hold rows, without its markers and its notes."""
    if any(part.endswith(_TABLE_LOGS) for name in names for part in PurePath(name).parts):
        raise SourceError(
            f"{place} is a Delta, Iceberg or Hudi table, whose files include deleted rows. Export "
            "it to Parquet with its own tools."
        )
    visible = [
        name
        for name in names
        if not any(part.startswith(("_", ".")) and part != ".." for part in PurePath(name).parts)
        and not PurePath(name).name.lower().startswith(_NOTES)
    ]
    if not (
        tables := [n for n in visible if _TABLES & set(PurePath(n.lower()).suffixes)] or visible
    ):
        raise SourceError(f"{place} holds no table. {FORMATS}")
    return tables


class TextLines:
    """Iterates over a file's decoded lines, as often as is wanted.

    Args:
        encoding: By default, the one that its first bytes beyond ASCII suit.
    """

    def __init__(self, source: PlainFile, encoding: str = "") -> None:
        self.path, self._file = source
        self._encoding = encoding or encoding_of_file(self._file)

    def __iter__(self) -> Iterator[str]:
        try:
            with self._file.open(encoding=self._encoding) as text:
                for number, line in enumerate(iter(partial(text.readline, MAX_LINE + 1), ""), 1):
                    if len(line) > MAX_LINE:
                        raise SourceError(
                            f"{self.path}, line {number} has over {MAX_LINE:,} characters. Give "
                            "each record a line of its own."
                        )
                    yield line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise SourceError(
                f"{self.path} cannot be read as text: {error}. Set edges.file.encoding "
                "(init --encoding)."
            ) from error
