"""The interface that presents a file of any format as named columns of text."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..errors import SourceError
from ..records.categories import MISSING

_MISSING = pa.array(sorted(MISSING))
_BATCH_CELLS = 200_000


def plain(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def listed(names: Sequence[str], most: int = 30) -> str:
    """The first `most` column names, joined for a message."""
    shown = (name if name.isprintable() else repr(name) for name in names[:most])
    text = ", ".join(name[:60] for name in shown)
    return f"{text}, …" if len(names) > most else text


@dataclass(frozen=True, slots=True)
class Cells:
    """Consecutive cells of one column.

    Attributes:
        path: The file, for error messages.
        name: The column's name.
        text: An Arrow array of trimmed strings, with null for a missing value.
        rows: The cells' row numbers in the file.
        typed: Whether the format stored numbers, so that a point is certainly a decimal point.
    """

    path: Path
    name: str
    text: Any
    rows: NDArray[np.int64]
    typed: bool = False

    @classmethod
    def of(cls, path: Path, name: str, text: Any, rows: Any, *, typed: bool = False) -> Self:
        """Make cells from raw text: trim it, and turn the words for a missing value into null."""
        text = pc.utf8_trim_whitespace(text)
        cells = cls(path, name, text, np.asarray(rows, np.int64), typed)
        return cells.where(~np.asarray(pc.is_in(text, _MISSING)))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def present(self) -> NDArray[np.bool_]:
        return np.asarray(self.text.is_valid())

    def where(self, kept: NDArray[np.bool_]) -> Self:
        """A copy in which the cells that are not `kept` are missing."""
        return replace(self, text=pc.if_else(pa.array(kept), self.text, None))

    def require(self, holds: Any, problem: str) -> None:
        """Raise `SourceError` at the first cell that has a value for which `holds` is false."""
        if len(bad := np.flatnonzero(self.present & ~np.asarray(holds, bool))):
            raise self.error_at(int(bad[0]), problem)

    def require_all(self, remedy: str) -> None:
        """Raise `SourceError` at the first missing value."""
        if len(missing := np.flatnonzero(~self.present)):
            row = self.rows[missing[0]]
            raise SourceError(f"{self.path}, row {row}: {self.name} has no value. {remedy}")

    def error_at(self, cell: int, problem: str) -> SourceError:
        """An error that names a cell's row, column and value, and then the `problem`."""
        value = self.text[cell].as_py()
        if len(value) > 60:
            value = f"{value[:60]}…"
        return SourceError(f"{self.path}, row {self.rows[cell]}: {self.name} {value!r} {problem}")


def matches(text: Any, pattern: str) -> NDArray[np.bool_]:
    """Whether each whole string matches a regular expression. A null does not."""
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))


def normalised(text: Any) -> Any:
    """Strings in Unicode's NFKC form: full-width characters and no-break spaces become plain."""
    if pc.all(pc.string_is_ascii(text)).as_py():
        return text
    return pc.call_function("utf8_normalize", [text], pc.Utf8NormalizeOptions("NFKC"))


class TableReader(ABC):
    """A file as named columns of text. Each format has a subclass.

    Attributes:
        path: The file.
        names: The names of its columns, with dots in those of nested fields.
        title_rows: The number of non-empty rows above the header.
    """

    path: Path
    names: list[str]
    title_rows: int = 0

    @abstractmethod
    def _parts(self, names: Sequence[str], size: int) -> Iterator[list[Cells]]:
        """The cells of some of `self.names`, about `size` rows at a time."""

    def find(self, name: str) -> str | None:
        """The file's own name for a column, matched without case or punctuation, or None."""
        alike = [each for each in self.names if each == name] or [
            each for each in self.names if plain(each) == plain(name) != ""
        ]
        if len(alike) > 1:
            raise SourceError(f"{self.path} has {len(alike)} columns called {name!r}. Rename one.")
        return alike[0] if alike else None

    def column(self, name: str, setting: str) -> str:
        """Find a column by name. If it is missing, the error names the `setting` to correct."""
        if (found := self.find(name)) is None:
            raise SourceError(
                f"{self.path} has no column {name!r}. Set {setting} to one of: "
                f"{listed(self.names)}."
            )
        return found

    def read(self, *names: str) -> Iterator[dict[str, Cells]]:
        """Yield the cells of some columns, a batch of rows at a time."""
        distinct = list(dict.fromkeys(names))
        for part in self._parts(distinct, _BATCH_CELLS // len(self.names) + 1):
            yield dict(zip(distinct, part, strict=True))
