"""Reads CSV and similar files, as spreadsheets save them and people type them."""

import csv
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from math import inf
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ...errors import SourceError
from ..values import is_date
from .table_reader import MAX_COLUMNS, MAX_LINE, Cells, RowReader, require_few_columns
from .unpacking import TextLines

# `find_layout` finds a CSV file's separator, its header and any titles above the header, from its
# first lines. A row is skipped, as a header or a title, only if it is unlike the rows of data.

Row = list[str]

_SEPARATORS = ",;\t|"
_SCORED_CELLS = 200  # of a row, to tell whether it is the header
_LETTER, _DIGIT, _WORD = re.compile(r"[^\W\d_]"), re.compile(r"\d"), re.compile(r"[^\W_]+")


class Layout(NamedTuple):
    """Where a CSV file's table is.

    Attributes:
        header: The columns' names, which are all empty if the file has no header.
        skipped: The number of rows before the first one of data.
        titles: The number of non-empty rows above the header.
    """

    separator: str
    header: Row
    skipped: int
    titles: int


def find_layout(path: Path, lines: list[str], is_name: Callable[[str], bool]) -> Layout:
    """The layout of a file that begins with `lines`. `is_name` knows the usual column names."""
    declared = re.match(f'"?sep=([{_SEPARATORS}])', "".join(lines[:1]))  # a line for Excel
    heads = {each: _rows(lines, each) for each in (declared[1] if declared else _SEPARATORS)}

    def score(row: Row) -> tuple[int, int, int]:
        words = sum(bool(_LETTER.search(cell)) for cell in row)
        return sum(map(is_name, row[:_SCORED_CELLS])), words, filled(row)

    separator = max(heads, key=lambda each: max(map(score, heads[each]), default=(0, 0, 0)))
    if not any(map(any, rows := heads[separator])):
        raise SourceError(f"{path} does not begin with rows of CSV. Export it again.")
    require_few_columns(path, max(map(len, rows)))
    head = _Head([row[:_SCORED_CELLS] for row in rows], is_name)
    if (first := head.header()) is not None and (stray := head.data_above(first)) is not None:
        if head.is_mostly_names(first):
            raise SourceError(
                f"{path}: row {stray + 1} is like the rows of data, but is above the header in row "
                f"{first + 1}. Move it below the header, or remove it if it is a title."
            )
        first = None
    if first is None:
        first = head.first_of_table()
        header, skipped = [""] * len(rows[first]), first
    else:
        header, skipped = rows[first], first + 1
    while not header[-1] and not any(any(row[len(header) - 1 :]) for row in rows):
        header = header[:-1]  # a separator ends each line
    return Layout(separator, header, skipped, sum(map(any, rows[:first])))


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


class _Head:
    """A file's first rows under one separator. Methods name a row by its position."""

    def __init__(self, rows: list[Row], is_name: Callable[[str], bool]) -> None:
        self._rows, self._is_name = {n: row for n, row in enumerate(rows) if any(row)}, is_name
        self._widest = max(map(filled, rows))

    def header(self) -> int | None:
        """The first row that can be the header, unless a later one is wider or has known names."""
        found = None
        for n, row in self._rows.items():
            is_wide = 2 * filled(row) > self._widest or self._names(n) > 1
            is_eligible = is_wide and self._can_be_header(n)
            if is_eligible and (found is None or self._displaces(n, found)):
                found = n
        return found

    def data_above(self, header: int) -> int | None:
        """A row above the header that has the shape of one below it, or outdoes a doubtful one."""
        least = inf if self.is_mostly_names(header) else filled(self._rows[header])
        shapes = [_shapes(row) for row in self._below(header)]
        above = (n for n in self._rows if n < header and not self._can_be_header(n))
        rows = ((n, self._rows[n]) for n in above)
        return next((n for n, row in rows if _shapes(row) in shapes or filled(row) >= least), None)

    def first_of_table(self) -> int:
        """With no header: the first row that has as many cells as most, and is no padded title."""
        lengths = [len(row) for row in self._rows.values()]
        usual = max(reversed(lengths), key=lengths.count)
        return next(
            n
            for n, row in self._rows.items()
            if len(row) >= usual
            and (filled(row) > 1 or self._widest <= 2 or len(self._below(n)) == 0)
        )

    def is_mostly_names(self, n: int) -> bool:
        others = [cell for cell in self._rows[n] if cell and not self._is_name(cell)]
        return self._names(n) > len(others) and not any(map(_DIGIT.search, others))

    def _displaces(self, later: int, earlier: int) -> bool:
        """A row of data may hold a name too, such as "Chargeback", so one name is not enough."""
        names, rows = self._names(later) - self._names(earlier), self._rows
        if self.is_mostly_names(later) and names > 0:
            return True
        is_known = self.is_mostly_names(earlier) or self._names(earlier) > 1
        return filled(rows[later]) > filled(rows[earlier]) and (names > 0 or not is_known)

    def _can_be_header(self, n: int) -> bool:
        return self._is_unlike_data(n) and not any(map(is_date, self._rows[n]))

    def _is_unlike_data(self, n: int) -> bool:
        row, below = self._rows[n], self._below(n)
        cells = list(filter(None, row))
        if not (below or len(self._rows) == 1 or self._is_named(n)):
            return False
        pairs = list(zip(row, below[0] if below else [], strict=False))
        if any(self._is_name(cell) and _DIGIT.search(under) for cell, under in pairs):
            return True
        if not all(map(_LETTER.search, cells)):
            return False
        if self._is_named(n):
            return True
        if all(map(_DIGIT.search, cells)):
            return False
        # In a row of data, an id has the shape of the next one, or a value comes again below.
        others = [other for other in below if other != row]
        columns = (each for other in others for each in zip(row, other, strict=False))
        is_data = any(_DIGIT.search(a) and _shape(a) == _shape(b) for a, b in pairs)
        return self.is_mostly_names(n) or not (is_data or any(a == b != "" for a, b in columns))

    def _is_named(self, n: int) -> bool:
        return self._names(n) == filled(self._rows[n])

    def _names(self, n: int) -> int:
        return sum(map(self._is_name, self._rows[n]))

    def _below(self, n: int) -> list[Row]:
        return [row for m, row in self._rows.items() if m > n]


def _rows(lines: list[str], separator: str) -> list[Row]:
    rows = []
    with suppress(csv.Error):
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            rows.append([cell.strip() for cell in row[: MAX_COLUMNS + 1]])
    return rows


def _shapes(row: Row) -> list[str]:
    return list(map(_shape, row))


def _shape(cell: str) -> str:
    """A cell with each word as "a", each number as "0" and each mix of the two as "x"."""
    return _WORD.sub(lambda m: "a" if m[0].isalpha() else "0" if m[0].isdigit() else "x", cell[:99])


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
