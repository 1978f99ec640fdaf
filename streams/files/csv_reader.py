"""Reads CSV and similar files, as spreadsheets save them and people type them."""

import csv
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from operator import itemgetter

import pyarrow as pa

from ..errors import SourceError
from .csv_layout import filled, find_layout
from .limits import MAX_LINE
from .table_reader import Cells, RowReader
from .text_lines import TextLines

_HEAD_LINES, _HEAD_CHARACTERS = 50, 1 << 20
_SPARK_CELL = re.compile(r'"(?:[^"\\]++|\\.)*+"')

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


class CsvReader(RowReader):
    """A `TableReader` of delimited text, which detects the separator and the header.

    Without a header, the columns are column1, column2 and so on. A header that comes again, as in
    exports that were joined, is passed over. A row's number is that of its line.

    Args:
        lines: The file.
        is_name: Whether a cell is a known column name.
    """

    def __init__(self, lines: TextLines, is_name: Callable[[str], bool]) -> None:
        self.path, self._lines, head = lines.path, lines, []
        for line in lines:
            head.append(line)
            if len(head) == _HEAD_LINES or sum(map(len, head)) > _HEAD_CHARACTERS:
                break
        self._separator, self._header, self._skipped, self.title_rows = find_layout(
            self.path, head, is_name
        )
        self._set_names([name or f"column{n}" for n, name in enumerate(self._header, 1)])

    def whole_rows(self, numbers: Container[int]) -> Iterator[tuple[int, object]]:
        for number, row in self._rows():
            if number in numbers:
                fits = len(row) == len(self.names)
                yield number, dict(zip(self.names, row, strict=True)) if fits else row

    def _picker(self, names: Sequence[str]) -> Callable[[list[str]], Sequence[str]]:
        first, *rest = map(self.names.index, names)
        return itemgetter(first, *rest) if rest else itemgetter(slice(first, first + 1))

    def _cells(self, values: Sequence[str]) -> Cells:
        return Cells.of(pa.array(values, pa.string()))

    def _records(self) -> Iterator[tuple[int, list[str] | str]]:
        width = len(self.names)
        for number, row in self._rows():
            if len(row) == width or (len(row) > width and not filled(row[width:])):
                yield number, row
            else:
                problem = (
                    f"has {len(row)} cells, but there are {width} columns. Quote any value that "
                    f"holds {self._separator!r}, or remove the row if it is not a record."
                )
                yield number, problem

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        # Strict, or a quote that is never closed would swallow the rows after it.
        lines = _standard_lines(self._lines, self._separator)
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for n, row in enumerate(reader):
                if n >= self._skipped and "".join(row).strip() and row != self._header:
                    yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise SourceError(
                f"{self.path}, row {line} is not valid CSV: {error}. Check its quotes."
            ) from error


def _standard_lines(lines: Iterable[str], separator: str) -> Iterator[str]:
    """The lines, with doubled quotes in any that is valid only with Spark's \\" and \\\\."""
    bar = re.escape(separator)
    standard, sparks = (
        re.compile(rf'(?:(?: *+{quoted}|[^"{bar}]*+)(?:{bar}|$))*+')
        for quoted in (r'"(?:[^"]++|"")*+"', _SPARK_CELL.pattern)
    )
    for line in lines:
        line = line.rstrip(" \n")
        if '\\"' in line and not standard.fullmatch(line) and sparks.fullmatch(line):
            line = _SPARK_CELL.sub(_doubled, line)
        yield line + "\n"


def _doubled(cell: re.Match[str]) -> str:
    return re.sub(r'\\(["\\])', lambda found: '""' if found[1] == '"' else "\\", cell[0])
