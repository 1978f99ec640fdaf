"""Opens a file as a `TableReader`. Its first bytes tell its format, whatever it is called."""

import codecs
import gzip
import io
import json
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..errors import SourceError
from .csv_reader import CsvReader
from .table_reader import Cells, TableReader

_FORMATS = "Save it as CSV, JSON Lines or Parquet, plain or gzipped."
_OTHER_FORMATS = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a workbook or a ZIP archive",
    (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed, but not by gzip",
    (b"%PDF", b"<?xml", b"SQLite format", b"ARROW1", b"\x80\x04", b"\x80\x05"): "of another format",
}


def _as_windows_1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error("deftstream.cp1252", _as_windows_1252)


def open_table(path: Path, is_name: Callable[[str], bool], encoding: str = "") -> TableReader:
    """Open a CSV, JSON Lines or Parquet file, which may be gzipped.

    Args:
        path: The file.
        is_name: Whether a cell is a known column name. It tells a CSV header from a title.
        encoding: The encoding of a text file. By default it is detected.
    """
    if not path.is_file():
        raise SourceError(f"{path} is not a regular file. {_FORMATS}")
    with _opened(path) as file:
        head = file.read(4096)
    if head.startswith(b"PAR1"):
        return _ParquetReader(path)
    for magic, what in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise SourceError(f"{path} is {what}. {_FORMATS}")
    encoding = encoding or json.detect_encoding(head)
    lines = partial(_lines, path, encoding)
    start = "".join(head.decode(encoding, "ignore").split())
    if not start:
        raise SourceError(f"{path} is empty. Export it again.")
    if start.startswith("[{"):
        raise SourceError(f"{path} is one JSON array. Write one object a line: jq -c '.[]' does.")
    if start.startswith("{") or path.suffix.lower() in (".jsonl", ".ndjson"):
        return _JsonLinesReader(path, lines)
    return CsvReader(path, lines, is_name)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file
    except UnicodeError as error:
        raise SourceError(
            f"{path} cannot be read as text: {error}. Set edges.file.encoding (init --encoding)."
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        raise SourceError(f"{path} cannot be read: {error}.") from error


def _lines(path: Path, encoding: str) -> Iterator[str]:
    errors = "deftstream.cp1252" if encoding == "utf-8" else "strict"
    with _opened(path) as file, io.TextIOWrapper(file, encoding, errors) as text:
        yield from text


class _JsonLinesReader(TableReader):
    """A `TableReader` of JSON Lines. Any record may add a key, so the names take a full pass."""

    def __init__(self, path: Path, lines: Callable[[], Iterator[str]]) -> None:
        self.path, self._lines = path, lines
        self.names = list({name: None for _, record in self._records() for name in record})
        if not self.names:
            raise SourceError(f"{path} holds only empty objects. Export it again.")

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for row, line in enumerate(self._lines(), 1):
            try:
                if not line.isspace():
                    yield row, _flattened(_parse_object(line))
            except (ValueError, RecursionError) as error:
                raise SourceError(
                    f"{self.path}, row {row} is not a JSON object: {error}. "
                    "JSON Lines has one whole object on each line."
                ) from error

    def _parts(self, names: Sequence[str], size: int) -> Iterator[list[Cells]]:
        records = self._records()
        while part := list(islice(records, size)):
            rows = [row for row, _ in part]
            yield [self._cells(name, [each.get(name) for _, each in part], rows) for name in names]

    def _cells(self, name: str, values: list[Any], rows: list[int]) -> Cells:
        text = pa.array(list(map(_as_text, values)), pa.string())
        kinds = set(map(type, values))
        cells = Cells.of(self.path, name, text, rows, typed=str not in kinds)
        if list in kinds:
            cells.require([type(each) is not list for each in values], "is a list, not one value.")
        return cells


_decode = msgspec.json.Decoder(dict[str, Any]).decode


def _parse_object(line: str) -> dict[str, Any]:
    try:
        return _decode(line)
    except msgspec.DecodeError:  # perhaps for NaN, which is how Python writes a missing number
        record = json.loads(line, parse_constant=lambda word: None if word == "NaN" else word)
        return _decode(msgspec.json.encode(record))


def _as_text(value: Any) -> str | None:
    whole = type(value) is float and value.is_integer() and abs(value) <= 2**53
    return None if value is None else str(int(value) if whole else value)


def _flattened(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


class _ParquetReader(TableReader):
    """A `TableReader` of Parquet, which turns every column type into text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._unzipped: IO[bytes] | None = None
        with _opened(path) as file:
            if isinstance(file, gzip.GzipFile):  # which cannot seek as Parquet needs to
                self._unzipped = tempfile.TemporaryFile()  # noqa: SIM115
                shutil.copyfileobj(file, self._unzipped)
        with self._file() as file:
            self.names = _unnested(file.schema_arrow.empty_table()).column_names
        if not self.names:
            raise SourceError(f"{path} has no columns. Export it again.")

    @contextmanager
    def _file(self) -> Iterator[pq.ParquetFile]:
        try:
            yield pq.ParquetFile(self._unzipped or self.path, buffer_size=1 << 16, pre_buffer=False)
        except (OSError, pa.ArrowException) as error:
            raise SourceError(f"{self.path} cannot be read as Parquet: {error}") from error

    def _parts(self, names: Sequence[str], size: int) -> Iterator[list[Cells]]:
        done = 0
        with self._file() as file:
            for batch in file.iter_batches(size, columns=list(names), use_threads=False):
                table = _unnested(pa.Table.from_batches([batch]))
                rows, done = done + 1 + np.arange(len(table)), done + len(table)
                yield [self._cells(name, table[name].combine_chunks(), rows) for name in names]

    def _cells(self, name: str, values: Any, rows: Any) -> Cells:
        kind = values.type
        if pa.types.is_nested(kind):
            raise SourceError(f"{self.path}: {name} holds {kind}, not one value a row.")
        if pa.types.is_timestamp(kind) and kind.tz:
            values = values.cast(pa.timestamp(kind.unit, "UTC"))
        elif pa.types.is_boolean(kind):
            values = pc.if_else(values, "True", "False")  # as in JSON Lines
        elif isinstance(kind, pa.UuidType):
            values = pa.array([each and str(each) for each in values.to_pylist()], pa.string())
        text = values.cast(pa.string())
        if pa.types.is_floating(kind):
            # A column of whole ids becomes one of floats in pandas, and 1e+11 is not that id.
            numbers = values.to_numpy(zero_copy_only=False).astype(np.float64)
            whole = (np.abs(numbers) <= 2**53) & (numbers == np.trunc(numbers))
            digits = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
            text = pc.if_else(pa.array(whole), digits, text)
        typed = pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        return Cells.of(self.path, name, text, rows, typed=typed)


def _unnested(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table
