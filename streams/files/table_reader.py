"""A file as named columns of text, whatever its format."""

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
_CELLS_AT_ONCE = 200_000


def plain(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def listed(names: Sequence[str], most: int = 30) -> str:
    shown = (name if name.isprintable() else repr(name) for name in names[:most])
    return ", ".join(name[:60] for name in shown) + ", …" * (len(names) > most)


@dataclass(frozen=True, slots=True)
class Cells:
    """Consecutive cells of one column, trimmed, and null where a value is missing.

    `rows` are their numbers in the file. They are `typed` if the format itself knew them for
    numbers, so that a point is a decimal point.
    """

    path: Path
    name: str
    text: Any
    rows: NDArray[np.int64]
    typed: bool = False

    @classmethod
    def of(cls, path: Path, name: str, text: Any, rows: Any, *, typed: bool = False) -> Self:
        text = pc.utf8_trim_whitespace(text)
        cells = cls(path, name, text, np.asarray(rows, np.int64), typed)
        return cells.where(~np.asarray(pc.is_in(text, _MISSING)))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def present(self) -> NDArray[np.bool_]:
        return np.asarray(self.text.is_valid())

    def where(self, kept: NDArray[np.bool_]) -> Self:
        """The same cells, with all others missing."""
        return replace(self, text=pc.if_else(pa.array(kept), self.text, None))

    def require(self, holds: Any, problem: str) -> None:
        """Refuse the file at the first cell that has a value, and for which `holds` is false."""
        if len(bad := np.flatnonzero(self.present & ~np.asarray(holds, bool))):
            raise self.refusal(int(bad[0]), problem)

    def require_all(self, remedy: str) -> None:
        if len(missing := np.flatnonzero(~self.present)):
            row = self.rows[missing[0]]
            raise SourceError(f"{self.path}, row {row}: {self.name} has no value. {remedy}")

    def refusal(self, cell: int, problem: str) -> SourceError:
        value = self.text[cell].as_py()
        value = value[:60] + "…" * (len(value) > 60)
        return SourceError(f"{self.path}, row {self.rows[cell]}: {self.name} {value!r} {problem}")


def matches(text: Any, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))


def normalised(text: Any) -> Any:
    """With full-width characters and no-break spaces made plain."""
    if pc.all(pc.string_is_ascii(text)).as_py():
        return text
    return pc.call_function("utf8_normalize", [text], pc.Utf8NormalizeOptions("NFKC"))


class TableReader(ABC):
    """`title_rows` counts the rows with any content above the columns' names."""

    path: Path
    names: list[str]
    title_rows: int = 0

    @abstractmethod
    def _parts(self, names: Sequence[str], size: int) -> Iterator[list[Cells]]:
        """The cells of some of `self.names`, about `size` rows at a time."""

    def find(self, name: str) -> str | None:
        """The file's own spelling of a column's name."""
        alike = [each for each in self.names if each == name] or [
            each for each in self.names if plain(each) == plain(name) != ""
        ]
        if len(alike) > 1:
            raise SourceError(f"{self.path} has {len(alike)} columns called {name!r}. Rename one.")
        return alike[0] if alike else None

    def column(self, name: str, setting: str) -> str:
        if (found := self.find(name)) is None:
            raise SourceError(
                f"{self.path} has no column {name!r}. Set {setting} to one of: "
                f"{listed(self.names)}."
            )
        return found

    def read(self, *names: str) -> Iterator[dict[str, Cells]]:
        """Every row's cells, a part at a time, by the file's own names for their columns."""
        distinct = list(dict.fromkeys(names))
        for part in self._parts(distinct, _CELLS_AT_ONCE // len(self.names) + 1):
            yield dict(zip(distinct, part, strict=True))
