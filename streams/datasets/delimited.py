"""Reads the delimited text files of published datasets, with errors that name the row."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from ..errors import SourceError
from ..records.limits import MAX_MAGNITUDE
from ..text import encoding_of
from .original_files import read_bytes

_PREAMBLE = re.compile(rb"(?:[ \t]*(?:[#%].*)?\n)*")
_BLANK_ROW = re.compile(rb"\n[ \t,;]+(?=\n)")
_ROW_END = re.compile(rb"\n(?<!\n\n)")


class DelimitedFile:
    """A published dataset's table, held in memory as text until a column is requested.

    Args:
        path: The file. Comment lines and a header may come first.
        names: The names of the columns.
        delimiter: The publisher's delimiter. " " stands for any run of spaces and tabs.
        wide: Whether unnamed columns of numbers follow the named ones.
        data: The file's content, if it is a member of an archive.
    """

    def __init__(
        self,
        path: Path,
        names: Sequence[str],
        delimiter: Literal[",", "\t", " "] = ",",
        *,
        wide: bool = False,
        data: bytes | None = None,
    ) -> None:
        self.path = path
        data = _normalise_lines(read_bytes(path) if data is None else data, spaced=delimiter == " ")
        start = preamble.end() if (preamble := _PREAMBLE.match(data)) else 0
        self._lines_before, data = data.count(b"\n", 0, start), data[start:]

        line = io.BytesIO(data).readline().decode(errors="replace").rstrip("\n")
        # A spreadsheet may have saved the file with another delimiter, or one after each row.
        separator = next((each for each in (delimiter, ";", "\t") if each in line), delimiter)
        if line.endswith(separator) and data.count(f"{separator}\n".encode()) == len(
            _ROW_END.findall(data)
        ):
            line, data = line[:-1], data.replace(f"{separator}\n".encode(), b"\n")
        first = [cell.strip('" ').lower() for cell in line.split(separator)]
        if len(first) < len(names) or (len(first) > len(names) and not wide):
            raise self._malformed(
                f"its first line is {line[:60]!r}, not the columns {', '.join(names)}"
            )
        header = int(first[: len(names)] == [name.lower() for name in names])
        self._lines_before += header
        self._extra = [f"column {n + 1}" for n in range(len(names), len(first))]
        types = dict.fromkeys(names, pa.string()) | dict.fromkeys(self._extra, pa.float32())
        try:
            self._table = csv.read_csv(
                io.BytesIO(data),
                csv.ReadOptions(column_names=list(types), skip_rows=header, use_threads=False),
                csv.ParseOptions(delimiter=separator),
                csv.ConvertOptions(column_types=types),
            )
        except pa.ArrowInvalid as error:
            raise self._malformed(str(error)[:300]) from error

    def __len__(self) -> int:
        return len(self._table)

    def text(self, name: str, pattern: str, expected: str) -> pa.Array:
        """A column whose every cell matches `pattern`."""
        cells = pc.utf8_trim_whitespace(self._table[name]).combine_chunks()
        self.require(pc.match_substring_regex(cells, f"^(?:{pattern})$"), name, expected)
        return cells

    def ids(self, name: str) -> pa.Array:
        return self.text(name, r"\d+", "an id of digits")

    def integers(self, name: str, digits: int = 15) -> NDArray[np.int64]:
        cells = self.text(name, rf"-?\d{{1,{digits}}}", f"a whole number of up to {digits} digits")
        return cells.cast(pa.int64()).to_numpy()

    def numbers(self, name: str) -> NDArray[np.float64]:
        cells = self.text(name, r"-?\d+(\.\d*)?([eE][-+]?\d{1,2})?", "a decimal number")
        numbers = cells.cast(pa.float64()).to_numpy()
        self.require(np.abs(numbers) < 1e11, name, "a number below 10¹¹")
        return numbers

    def times(self, name: str) -> NDArray[np.int64]:
        """A column of UTC times such as 2014-01-31 16:39:58, as ticks."""
        expected = "a time such as 2014-01-31 16:39:58"
        cells = self.text(name, r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", expected)
        times = pc.strptime(cells, "%Y-%m-%d %H:%M:%S", "s", error_is_null=True)
        # February 30 parses as a day in March.
        self.require(pc.equal(times.cast(pa.string()), cells).fill_null(False), name, expected)
        return times.cast(pa.timestamp("us")).cast(pa.int64()).to_numpy()

    def extra_columns(self) -> NDArray[np.float32]:
        """The columns after the named ones, with NaN for an empty cell."""
        matrix = np.empty((len(self), len(self._extra)), np.float32)
        for n, name in enumerate(self._extra):
            matrix[:, n] = self._table[name].to_numpy()
            self.require(~(np.abs(matrix[:, n]) > MAX_MAGNITUDE), name, "a finite number")
        return matrix

    def require(self, holds: Any, name: str, expected: str) -> None:
        """Raise `SourceError` at the first row for which `holds` is false."""
        if len(bad := np.flatnonzero(~np.asarray(holds))):
            row = int(bad[0])
            raise SourceError(
                f"{self.path}, row {row + 1 + self._lines_before}: {name} is "
                f"{self._table[name][row].as_py()!r}, not {expected}. Use the publisher's file."
            )

    def _malformed(self, cause: str) -> SourceError:
        return SourceError(f"{self.path} is not in its publisher's format: {cause}.")


def _normalise_lines(data: bytes, *, spaced: bool) -> bytes:
    """UTF-8 in which every line ends with a newline alone, and a row with no content is empty."""
    lines = data.decode(encoding_of(data[: 1 << 16]), "replace").encode().splitlines()
    if spaced:
        lines = [b" ".join(line.split()) for line in lines]
    return _BLANK_ROW.sub(b"\n", b"\n".join([*lines, b""]))
