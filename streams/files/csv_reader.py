"""Reads CSV and similar files, as spreadsheets save them and people type them."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa

from ..errors import SourceError
from .table_reader import Cells, TableReader

_SEPARATORS = ",;\t|"
_HEAD_LINES = 50
_LETTER, _DIGIT = re.compile(r"[^\W\d_]"), re.compile(r"\d")


class CsvReader(TableReader):
    """A `TableReader` of delimited text, which detects the separator and the header.

    The header is the early row that has the most known names under some separator. Without a
    header, the columns are column1, column2 and so on. A row's number is that of its line.

    Args:
        path: The file, for error messages.
        lines: Opens the file anew, and yields its decoded lines.
        is_name: Whether a cell is a known column name.
    """

    def __init__(
        self, path: Path, lines: Callable[[], Iterator[str]], is_name: Callable[[str], bool]
    ) -> None:
        self.path, self._lines = path, lines
        head = list(islice(lines(), _HEAD_LINES))
        heads = {separator: _leading_rows(head, separator) for separator in _SEPARATORS}

        def header_score(row: list[str]) -> tuple[int, int, int]:
            words = sum(bool(_LETTER.search(cell)) for cell in row)
            return sum(map(is_name, row)), words, _filled(row)

        self._separator, header = max(
            ((separator, row) for separator, rows in heads.items() for row in rows),
            key=lambda each: header_score(each[1]),
            default=(",", []),
        )
        if not any(header):
            raise SourceError(f"{path} does not begin with rows of CSV. Export it again.")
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
        self.names = [name or f"column{n}" for n, name in enumerate(header, 1)]

    def _parts(self, names: Sequence[str], size: int) -> Iterator[list[Cells]]:
        positions, records = [self.names.index(name) for name in names], self._records()
        while part := list(islice(records, size)):
            rows, cells = zip(*part, strict=True)
            yield [
                Cells.of(self.path, name, pa.array([row[n] for row in cells], pa.string()), rows)
                for name, n in zip(names, positions, strict=True)
            ]

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        # Strict, or a quote that is never closed would swallow the rows after it.
        lines = (line.rstrip(" \n") + "\n" for line in self._lines())
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        width, line = len(self.names), 1
        try:
            for n, row in enumerate(reader):
                if n >= self._skipped and "".join(row).strip():
                    if len(row) != width and (len(row) < width or _filled(row[width:])):
                        raise SourceError(
                            f"{self.path}, row {line} has {len(row)} cells, but there are {width} "
                            f"columns. Quote any value that holds {self._separator!r}, or remove "
                            "the row if it is not a record."
                        )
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
            rows.append([cell.strip() for cell in row])
    return rows


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_data(row: list[str]) -> bool:
    cells = list(filter(None, row))
    return not all(map(_LETTER.search, cells)) or all(map(_DIGIT.search, cells))
