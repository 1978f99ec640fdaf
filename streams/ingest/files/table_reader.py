"""The interface that presents any table as named columns of text, and a file's size limits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import length_hint
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...errors import SourceError
from ...records import MISSING
from ..serde import JOINED_BY, plain

MAX_LINE = 8 << 20  # characters, in a line or in a quoted cell
MAX_COLUMNS = 10_000
MAX_FILES = 100_000  # in a folder or an archive
MAX_PACKINGS = 3  # one within another, as in a ZIP archive of gzipped files
# A file may unpack to so many bytes, or else to so many times its own size.
ANY_UNPACKED_BYTES, MAX_PACKING_RATIO = 256 << 20, 200


def require_few_columns(path: Path, count: int) -> None:
    if count > MAX_COLUMNS:
        raise SourceError(
            f"{path} has over {MAX_COLUMNS:,} columns. Export only those that are needed."
        )


def require_usual_packing(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(ANY_UNPACKED_BYTES, MAX_PACKING_RATIO * packed):
        raise SourceError(
            f"{path} unpacks to over {MAX_PACKING_RATIO} times its size. If it is an export all "
            "the same, unpack it yourself, or save it without compression."
        )


_MISSING = pa.array(sorted(MISSING))
_BATCH_CELLS = 200_000
_BATCH_CHARACTERS = 16 << 20  # at which a batch of a text file ends, however few rows it has


def listed(names: Sequence[str], most: int = 30) -> str:
    """The first `most` column names, joined for a message."""
    shown = (name if name.isprintable() else repr(name) for name in names[:most])
    text = ", ".join(name[:60] for name in shown)
    return f"{text}, …" if len(names) > most else text


@dataclass(frozen=True, slots=True)
class Cells:
    """Consecutive cells of one column.

    Attributes:
        text: An Arrow array of trimmed strings, with null for a missing value.
        typed: Whether the format stored numbers, so that a point is certainly a decimal point.
        nested: The values that are lists or objects, by position.
        written: As `text`, but with the words for a missing value as they were written.
    """

    text: Any
    typed: bool = False
    nested: dict[int, Any] = field(default_factory=dict)
    written: Any = None

    @classmethod
    def of(cls, text: Any, *, typed: bool = False) -> Self:
        """Make cells from raw text: trim it, and turn the words for a missing value into null."""
        text = pc.utf8_trim_whitespace(text)
        return cls(pc.if_else(pc.is_in(text, _MISSING), None, text), typed, written=text)

    def __len__(self) -> int:
        return len(self.text)

    def to_parse(self, *, as_numbers: bool, as_written: bool = False) -> Any:
        """The cells as a parser takes them.

        With `as_numbers`, cells that were numbers become numbers again. With `as_written`, a word
        for a missing value stays as it was written, and does not become a null.
        """
        if as_written and self.written is not None and not self.nested:
            return self.written
        if self.nested:
            return [self.nested.get(n, text) for n, text in enumerate(self.text.to_pylist())]
        return self.text.cast(pa.float64()) if as_numbers and self.typed else self.text

    @property
    def values(self) -> list[str]:
        """The distinct values, in the order in which they come."""
        return self.text.drop_null().unique().to_pylist()


@dataclass(frozen=True, slots=True)
class Rows:
    """A batch of one file's rows.

    Attributes:
        origin: The reader of that file.
        numbers: Each row's number in it.
        cells: The columns that were asked for, by name.
        malformed: What is wrong with each row that could not be split into cells, by its number.
            Such a row is not among the others.
    """

    origin: "TableReader"
    numbers: NDArray[np.int64]
    cells: dict[str, Cells]
    malformed: dict[int, str] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Cells:
        return self.cells[name]


class TableReader(ABC):
    """A table as named columns of text. Each format has a subclass.

    Attributes:
        path: What the user knows it by.
        names: The names of its columns, with dots in those of nested fields.
        repeated: For each name that several columns have, theirs here: `Account`, `Account.1`.
        title_rows: The number of non-empty rows above the header.
    """

    path: Path
    names: list[str]
    repeated: dict[str, list[str]]
    title_rows: int = 0

    def _set_names(self, names: Sequence[str]) -> None:
        self.names, self.repeated, taken = [], {}, set(names)
        groups: dict[str, list[str]] = {}
        for name in names:
            group, own = groups.setdefault(name, []), name
            if group:
                own = next(
                    n
                    for k in range(len(group), 2 * len(names))
                    if (n := f"{name}.{k}") not in taken
                )
                self.repeated[name] = group
            group.append(own)
            self.names.append(own)

    @abstractmethod
    def batches(self, names: Sequence[str], size: int) -> Iterator[Rows]:
        """The cells of some distinct columns, at most `size` rows at a time."""

    def whole_rows(self, numbers: Container[int]) -> Iterator[tuple[int, Any]]:
        """Some rows' numbers and contents, as the file has them. Only an `origin` is asked."""
        raise NotImplementedError

    def has_path(self, name: str) -> bool:
        """Whether a name that is not among `names` leads into a column's lists or objects."""
        return False

    def find(self, name: str) -> str | None:
        """The table's own name for a column or for a join of some, or None.

        Letter case and punctuation count only where they tell columns apart.
        """
        if name in self.names or self.has_path(name):
            return name
        if "+" in name and all(parts := [self.find(each.strip()) for each in name.split("+")]):
            return "+".join(map(str, parts))
        alike = [each for each in self.names if plain(each) == plain(name) != ""]
        if len(alike) > 1:
            raise SourceError(
                f"{self.path} has {len(alike)} columns called like {name!r}. Name one exactly: "
                f"{listed(alike)}."
            )
        return alike[0] if alike else None

    def column(self, name: str, setting: str) -> str:
        """Find a column by name. If it is missing, the error names the `setting` to correct."""
        if (found := self.find(name)) is None:
            raise SourceError(
                f"{self.path} has no column {name!r}. Set {setting} to one of: "
                f"{listed(self.names)}."
            )
        return found

    def parts_of(self, name: str) -> list[str]:
        """The columns that a name from `find` joins, or only its own."""
        return [name] if name in self.names else name.split("+")

    def read(self, *names: str) -> Iterator[Rows]:
        """Yield some columns, which `find` has named, a batch of rows at a time."""
        parts = {name: self.parts_of(name) for name in names}
        distinct = list(dict.fromkeys(part for each in parts.values() for part in each))
        for rows in self.batches(distinct, _BATCH_CELLS // max(len(distinct), 5) + 1):
            cells = {name: _joined([rows[part] for part in each]) for name, each in parts.items()}
            yield replace(rows, cells=cells)


class RowReader(TableReader):
    """A `TableReader` of a format that is read a row at a time, and not by columns."""

    @abstractmethod
    def _records(self) -> Iterator[tuple[int, Any]]:
        """Each row's number, with its contents or with a `str` that says what is wrong with it."""

    @abstractmethod
    def _picker(self, names: Sequence[str]) -> Callable[[Any], Sequence[Any]]:
        """The function that takes some columns' values from a row."""

    @abstractmethod
    def _cells(self, values: Sequence[Any]) -> Cells:
        """One column's values as cells."""

    def batches(self, names: Sequence[str], size: int) -> Iterator[Rows]:
        pick, records = self._picker(names), self._records()
        while True:
            numbers, kept, malformed, characters = [], [], {}, 0
            for number, record in islice(records, size):
                if type(record) is str:
                    malformed[number] = record
                    continue
                numbers.append(number)
                kept.append(values := pick(record))
                if (characters := characters + sum(map(length_hint, values))) > _BATCH_CHARACTERS:
                    break
            if not (numbers or malformed):
                return
            columns = zip(*kept, strict=True) if kept else [()] * len(names)
            cells = dict(zip(names, map(self._cells, columns), strict=True))
            yield Rows(self, np.array(numbers, np.int64), cells, malformed)


def _joined(parts: list[Cells]) -> Cells:
    if len(parts) == 1:
        return parts[0]
    return Cells(pc.binary_join_element_wise(*(each.text for each in parts), JOINED_BY))
