"""Finds, downloads, unpacks and reads a published dataset's files. An error names the row."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..downloads import cache_folder, download
from ..errors import SourceError, UnavailableError
from ..ingest.files import CsvReader, Rows, TextLines, Unpacked, listed
from ..ingest.serde import Notation, mapping as paths
from ..ingest.values import Parser, Section, matches
from ..records import TimeAxis

log = logging.getLogger(__name__)

SNAP = "https://snap.stanford.edu/data"


def folders(dataset: str) -> list[Path]:
    """Where a dataset's files may be: `$DEFTSTREAM_DATA/<dataset>`, then the user's cache."""
    cache, data = cache_folder() / "datasets" / dataset, os.environ.get("DEFTSTREAM_DATA")
    return [Path(data).expanduser() / dataset, cache] if data else [cache]


def find(dataset: str, pattern: str) -> list[Path]:
    """The files that match, sorted by name, from the first of the folders that has any."""
    found = ([p for p in folder.rglob(pattern) if p.is_file()] for folder in folders(dataset))
    return sorted(next(filter(None, found), []), key=lambda path: path.name)


def locate(dataset: str, files: Mapping[str, str | None], publisher: str) -> list[Path]:
    """Find a dataset's files, plain or gzipped, and download any that is missing.

    Args:
        dataset: The name of its folder.
        files: Each file's name, and its URL if it can be downloaded.
        publisher: Where a user can get the files, for the error message.
    """
    search_path = folders(dataset)
    found, missing, causes = [], [], []
    for name, url in files.items():
        paths = [folder / each for folder in search_path for each in (name, f"{name}.gz")]
        if url and not any(path.is_file() for path in paths):
            try:
                download(url, paths[-1] if url.endswith(f"{name}.gz") else paths[-2])
            except UnavailableError as error:
                causes.append(f", and {error}")
        if path := next((path for path in paths if path.is_file()), None):
            found.append(path)
        else:
            missing.append(name)
    if missing:
        raise UnavailableError(
            f"{dataset}: {', '.join(missing)} not found{''.join(causes)}. Get it from {publisher} "
            f"and put it in {search_path[0]}, or set DEFTSTREAM_DATA to a folder that holds "
            f"{dataset}/."
        )
    return found


_NOTATION = Notation(Section("edges.file"), TimeAxis("s"), decimal="auto")


def read_tables(
    files: Iterable[Path],
    names: Sequence[str],
    pattern: str = "*",
    *,
    spaced: bool = False,
    wide: bool = False,
) -> Iterator["PublishedTable"]:
    """The tables in some files or archives, of those whose own names match `pattern`.

    `spaced` is for edge lists as SNAP and KONECT write them. See `PublishedTable` for the rest.
    """
    lines_of = _SpacedLines if spaced else TextLines
    for path in files:
        unpacked = Unpacked(path)
        if not (members := [each for each in unpacked.files if each.path.match(pattern)]):
            raise SourceError(f"{path} holds no {pattern}. Use the publisher's file.")
        yield from (PublishedTable(lines_of(each), names, wide=wide) for each in members)


class PublishedTable:
    """A published dataset's table, held in memory as text until a column is requested.

    Args:
        lines: The file. It may have a header.
        names: The names of the columns, in their order.
        wide: Whether unnamed columns of numbers follow the named ones.

    Attributes:
        features: Those further columns, with NaN for an empty cell.
    """

    def __init__(self, lines: TextLines, names: Sequence[str], *, wide: bool) -> None:
        self.path, known = lines.path, list(map(paths.plain, names))
        reader = CsvReader(lines, lambda cell: paths.plain(cell) in known)
        own, extra = reader.names[: len(names)], reader.names[len(names) :]
        unnamed = [f"column{n + 1}" for n in range(len(names))]
        if list(map(paths.plain, own)) not in (known, unnamed) or (extra and not wide):
            raise SourceError(
                f"{self.path} has the columns {listed(reader.names, 9)}, and not {listed(names)}. "
                "Use the publisher's file."
            )
        if reader.title_rows:
            log.warning("%s: rows passed over as titles: %d", self.path, reader.title_rows)
        parts, features = [], []
        for rows in reader.read(*reader.names):
            for number, problem in rows.malformed.items():
                raise SourceError(f"{self.path}, row {number} {problem}")
            texts = [rows[name].written for name in own]
            parts.append(pa.table([pa.array(rows.numbers), *texts], ["row", *names]))
            features.append(self._matrix(rows, extra))
        if not parts:
            raise SourceError(f"{self.path} has no rows. Use the publisher's file.")
        self._table, self.features = pa.concat_tables(parts), np.concatenate(features)

    def __len__(self) -> int:
        return len(self._table)

    def text(self, name: str, pattern: str, expected: str) -> pa.Array:
        """A column whose every cell matches `pattern`."""
        self.require(matches(cells := self._table[name].combine_chunks(), pattern), name, expected)
        return cells

    def ids(self, name: str) -> pa.Array:
        return self.text(name, r"\d+", "an id of digits")

    def integers(self, name: str) -> NDArray[np.int64]:
        numbers = self._parsed(name, _NOTATION.numbers(paths.FieldPath.of(name)), "a number")
        self.require((numbers % 1 == 0) & (np.abs(numbers) < 1e15), name, "a whole number")
        return numbers.astype(np.int64)

    def times(self, name: str) -> NDArray[np.int64]:
        """A column of times in UTC or of seconds since 1970, as ticks."""
        return self._parsed(name, _NOTATION.times(paths.FieldPath.of(name)), "a time")

    def require(self, holds: Any, name: str, expected: str) -> None:
        """Raise `SourceError` at the first row for which `holds` is false."""
        if len(bad := np.flatnonzero(~np.asarray(holds))):
            [row] = self._table.slice(bad[0], 1).to_pylist()
            raise self._refusal(row["row"], name, row[name], expected)

    def _parsed(self, name: str, parser: Parser, expected: str) -> NDArray[Any]:
        values, _ = parser.parse_column(self._table[name].combine_chunks())
        self.require(values.is_valid(), name, expected)
        return values.to_numpy()

    def _matrix(self, rows: Rows, names: list[str]) -> NDArray[np.float32]:
        """Some columns of numbers, parsed as one since a call costs more than a batch's cells."""
        cells = pa.chunked_array([rows[name].text for name in names], pa.string()).combine_chunks()
        numbers, refused = _NOTATION.numbers(paths.FieldPath(())).parse_column(cells)
        for position in refused:
            column, row = divmod(position, len(rows.numbers))
            cell = cells[position].as_py()
            raise self._refusal(rows.numbers[row], names[column], cell, "a finite number")
        matrix = numbers.to_numpy(zero_copy_only=False).astype(np.float32)
        return matrix.reshape(len(names), len(rows.numbers)).T

    def _refusal(self, row: int, name: str, cell: Any, expected: str) -> SourceError:
        return SourceError(
            f"{self.path}, row {row}: {name} is {cell!r}, not {expected}. Use the publisher's file."
        )


class _SpacedLines(TextLines):
    """The lines of a file that has comments, and spaces or tabs between its cells, as CSV."""

    def __iter__(self) -> Iterator[str]:
        for line in super().__iter__():
            yield "" if line.lstrip().startswith(("#", "%")) else ",".join(line.split())
