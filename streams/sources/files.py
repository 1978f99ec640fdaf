"""Finds a dataset's original files, and reads their rows with errors that name the line."""

import gzip
import io
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from ..downloads import cache_folder, download
from ..errors import SourceError, UnavailableError


def locate(dataset: str, files: Mapping[str, str | None], publisher: str) -> list[Path]:
    """Find each file, plain or gzipped, in `$DEFTSTREAM_DATA/<dataset>`, in the user's cache or,
    where `files` gives the address of a gzipped copy, at its publisher."""
    cache = cache_folder() / "datasets" / dataset
    data = os.environ.get("DEFTSTREAM_DATA")
    folders = [Path(data).expanduser() / dataset, cache] if data else [cache]
    found, missing, causes = [], [], []
    for name, url in files.items():
        places = [folder / each for folder in folders for each in (name, f"{name}.gz")]
        if url and not any(place.is_file() for place in places):
            try:
                download(url, places[-1])
            except UnavailableError as error:
                causes.append(f", and {error}")
        if path := next((place for place in places if place.is_file()), None):
            found.append(path)
        else:
            missing.append(name)
    if missing:
        raise UnavailableError(
            f"{dataset}: {', '.join(missing)} not found{''.join(causes)}. Get it from {publisher} "
            f"and put it in {folders[0]}, or set DEFTSTREAM_DATA to a folder that holds {dataset}/."
        )
    return found


class CsvFile:
    """A publisher's comma-separated file. Its cells are text until a reader asks for numbers.

    The header, `names`, may be there or not. With `wide`, any further columns are numbers.
    """

    def __init__(self, path: Path, names: Sequence[str], *, wide: bool = False) -> None:
        self.path = path
        try:
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        except (OSError, EOFError, zlib.error) as error:
            raise SourceError(f"{path} cannot be read: {error}. Get it again.") from error

        first_line = io.BytesIO(data).readline().decode("utf-8-sig", "replace")
        first = [cell.strip('" \r\n').lower() for cell in first_line.split(",")]
        if len(first) < len(names) or (len(first) > len(names) and not wide):
            raise self._malformed(f"its first line does not have the columns {', '.join(names)}")
        self._header_lines = int(first[: len(names)] == [name.lower() for name in names])
        self._extra = [f"column {n + 1}" for n in range(len(names), len(first))]
        types = dict.fromkeys(names, pa.string()) | dict.fromkeys(self._extra, pa.float32())
        try:
            self._table = csv.read_csv(
                io.BytesIO(data),
                csv.ReadOptions(
                    column_names=list(types), skip_rows=self._header_lines, use_threads=False
                ),
                convert_options=csv.ConvertOptions(column_types=types),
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

    def integers(self, name: str) -> NDArray[np.int64]:
        cells = self.text(name, r"-?\d{1,15}", "a whole number")
        return cells.cast(pa.int64()).to_numpy()

    def numbers(self, name: str) -> NDArray[np.float64]:
        cells = self.text(name, r"-?\d{1,11}(\.\d*)?", "a plain decimal number")
        return cells.cast(pa.float64()).to_numpy()

    def further_numbers(self) -> NDArray[np.float32]:
        """The columns after the named ones, with NaN for an empty cell."""
        matrix = np.empty((len(self), len(self._extra)), np.float32)
        for n, name in enumerate(self._extra):
            matrix[:, n] = self._table[name].to_numpy()
            self.require(~(np.abs(matrix[:, n]) > 1e30), name, "a finite number")
        return matrix

    def require(self, holds: Any, name: str, expected: str) -> None:
        """Refuse the file at the first row for which `holds` is false."""
        if len(bad := np.flatnonzero(~np.asarray(holds))):
            row = int(bad[0])
            raise SourceError(
                f"{self.path}, row {row + 1 + self._header_lines}: {name} is "
                f"{self._table[name][row].as_py()!r}, not {expected}. Use the publisher's file."
            )

    def _malformed(self, cause: str) -> SourceError:
        return SourceError(f"{self.path} is not the publisher's comma-separated file: {cause}.")
