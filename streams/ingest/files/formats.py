"""Opens an export as a `TableReader`. A file's first bytes tell its format, whatever its name."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from ...errors import SourceError
from .csv_reader import CsvReader
from .table_reader import Cells, Rows, TableReader, listed
from .typed_readers import ArrowReader, AvroReader, JsonLinesReader, NestedReader, ParquetReader
from .unpacking import FORMATS, PlainFile, TextLines, Unpacked

_OTHER_FORMATS = {
    (b"\xd0\xcf\x11\xe0",): "a workbook",
    (b"7z\xbc\xaf", b"Rar!"): "an archive, but neither ZIP nor tar",
    (b"%PDF", b"<?xml", b"SQLite format", b"\x80\x04", b"\x80\x05"): "of another format",
}
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, slots=True)
class Frame:
    """A table in memory, which is read as a file would be. `name` stands for it in messages."""

    name: str
    table: pa.Table

    def __str__(self) -> str:
        return self.name


Export = Path | Frame


def open_table(export: Export, is_name: Callable[[str], bool], encoding: str = "") -> TableReader:
    """Open a file, a folder or an archive that holds one table, or a frame.

    Args:
        is_name: Whether a cell is a known column name. It tells a CSV header from a title.
        encoding: The encoding of a text file. By default it is detected.
    """
    if isinstance(export, Frame):
        return ArrowReader(Path(export.name), export.table)
    unpacked = Unpacked(export)
    parts = [part for each in unpacked.files if (part := _open_file(each, is_name, encoding))]
    if not parts:
        raise SourceError(f"{export} is empty. Export it again.")
    return _PartsReader(export, parts, unpacked)


def _open_file(
    source: PlainFile, is_name: Callable[[str], bool], encoding: str
) -> TableReader | None:
    """The reader of a file, or None if the file is empty."""
    with source.file.open("rb") as file:
        head = file.read(16)
    if head.startswith(b"PAR1"):
        return ParquetReader(source)
    if head.startswith(b"Obj\x01"):
        return AvroReader(source)
    if head.startswith(b"ARROW1") or (head.startswith(b"ORC") and not head[3:4].isalnum()):
        return ArrowReader.of_file(source, "orc" if head.startswith(b"ORC") else "ipc")
    for magic, what in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise SourceError(f"{source.path} is {what}. {FORMATS}")
    lines, start = TextLines(source, encoding), ""
    for line in lines:
        if len(start := start + "".join(line[:100].split())) > 1:
            break
    if start.startswith("[{"):
        remedy = "Write one object a line: jq -c '.[]' does."
        raise SourceError(f"{source.path} is one JSON array. {remedy}")
    if start.startswith("{") or (start and source.path.suffix.lower() in (".jsonl", ".ndjson")):
        return JsonLinesReader(lines)
    return CsvReader(lines, is_name) if start else None


class _PartsReader(TableReader):
    """The files of one table, one after another. A folder such as `day=5` gives a column too.

    Args:
        unpacked: What the files were unpacked to, which must last as long as their readers.
    """

    def __init__(self, path: Path, parts: list[TableReader], unpacked: Unpacked) -> None:
        self.path, self._parts, self._unpacked = path, parts, unpacked
        self.title_rows, first = sum(each.title_rows for each in parts), parts[0]
        for part in parts[1:]:
            ours, theirs = set(first.names), set(part.names)
            # Spark leaves a null out of JSON, so a part may lack a rare field.
            is_loose = isinstance(part, NestedReader) and len(ours ^ theirs) < len(ours & theirs)
            if ours != theirs and not is_loose:
                raise SourceError(
                    f"{path} holds more than one table: {first.path.name} and {part.path.name} "
                    f"differ in {listed(sorted(ours ^ theirs), 5)}. Name one table's file."
                )
        names = (name for part in parts for name in [*part.names, *self._folders(part)])
        self.names, self.repeated = list(dict.fromkeys(names)), first.repeated

    def has_path(self, name: str) -> bool:
        return any(part.has_path(name) for part in self._parts)

    def batches(self, names: Sequence[str], size: int) -> Iterator[Rows]:
        for part in self._parts:
            folders = {k: v for k, v in self._folders(part).items() if k not in part.names}
            own = [name for name in names if name not in folders]
            for rows in part.batches(own or part.names[:1], size):
                constant = {
                    name: Cells.of(pa.repeat(value, len(rows.numbers)))
                    for name, value in folders.items()
                }
                yield replace(rows, cells=rows.cells | constant)

    def _folders(self, part: TableReader) -> dict[str, str]:
        folders = part.path.relative_to(self.path).parts[:-1]
        pairs = (map(unquote, each.split("=", 1)) for each in folders if "=" in each)
        return {name: "" if value == _NO_PARTITION else value for name, value in pairs}
