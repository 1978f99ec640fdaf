"""Reads CSV and similar files, as spreadsheets save them and people type them."""

import csv
import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from ..errors import SourceError
from .limits import MAX_COLUMNS, MAX_LINE, require_few_columns
from .table_reader import BATCH_CHARACTERS, Cells, Rows, TableReader
from .text_lines import TextLines

_SEPARATORS = ",;\t|"
_HEAD_LINES, _HEAD_CHARACTERS = 50, 1 << 20
_SCORED_CELLS = 200  # of a row, to tell whether it is the header
_LETTER, _DIGIT = re.compile(r"[^\W\d_]"), re.compile(r"\d")

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


class CsvReader(TableReader):
    """A `TableReader` of delimited text, which detects the separator and the header.

    The header is the early row that has the most known names under some separator. Without a
    header, the columns are column1, column2 and so on. A row's number is that of its line.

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
        heads = {separator: _leading_rows(head, separator) for separator in _SEPARATORS}

        def header_score(row: list[str]) -> tuple[int, int, int]:
            words = sum(bool(_LETTER.search(cell)) for cell in row)
            return sum(map(is_name, row[:_SCORED_CELLS])), words, _filled(row)

        self._separator, header = max(
            ((separator, row) for separator, rows in heads.items() for row in rows),
            key=lambda each: header_score(each[1]),
            default=(",", []),
        )
        if not any(header):
            raise SourceError(f"{self.path} does not begin with rows of CSV. Export it again.")
        require_few_columns(self.path, len(header))
        rows = heads[self._separator]
        while not header[-1] and not any(any(row[len(header) - 1 :]) for row in rows):
            header = header[:-1]  # a separator ends each line
        if any(map(is_name, header)) or not _is_data(header):
            above = next(n for n, row in enumerate(rows) if row[: len(header)] == header)
            self._skipped = above + 1
        else:
            above = next(n for n, row in enumerate(rows) if len(row) >= len(header))
            self._skipped, header = above, [""] * len(header)
        self.title_rows = sum(map(any, rows[:above]))
        self._set_names([name or f"column{n}" for n, name in enumerate(header, 1)])

    def batches(self, names: Sequence[str], size: int) -> Iterator[Rows]:
        positions, width = [self.names.index(name) for name in names], len(self.names)
        records = self._records()
        while True:
            numbers, kept, malformed, characters = [], [], {}, 0
            for number, row in records:
                if len(row) != width and (len(row) < width or _filled(row[width:])):
                    malformed[number] = (
                        f"has {len(row)} cells, but there are {width} columns. Quote any value "
                        f"that holds {self._separator!r}, or remove the row if it is not a record."
                    )
                else:
                    numbers.append(number)
                    kept.append([row[n] for n in positions])
                    characters += sum(map(len, kept[-1]))
                if len(numbers) + len(malformed) == size or characters > BATCH_CHARACTERS:
                    break
            if not (numbers or malformed):
                return
            cells = {
                name: Cells.of(pa.array([row[n] for row in kept], pa.string()))
                for n, name in enumerate(names)
            }
            yield Rows(self, np.array(numbers, np.int64), cells, malformed)

    def whole_rows(self, numbers: Container[int]) -> Iterator[tuple[int, object]]:
        for number, row in self._records():
            if number in numbers:
                fits = len(row) == len(self.names)
                yield number, dict(zip(self.names, row, strict=True)) if fits else row

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        # Strict, or a quote that is never closed would swallow the rows after it.
        lines = (line.rstrip(" \n") + "\n" for line in self._lines)
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for n, row in enumerate(reader):
                if n >= self._skipped and "".join(row).strip():
                    yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise SourceError(
                f"{self.path}, row {line} is not valid CSV: {error}. Check its quotes."
            ) from error


def _leading_rows(lines: list[str], separator: str) -> list[list[str]]:
    rows = []
    with suppress(csv.Error):
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            rows.append([cell.strip() for cell in row[: MAX_COLUMNS + 1]])
    return rows


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_data(row: list[str]) -> bool:
    cells = list(filter(None, row))
    return not all(map(_LETTER.search, cells)) or all(map(_DIGIT.search, cells))
