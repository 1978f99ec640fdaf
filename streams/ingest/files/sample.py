"""A table as `init` looks at it: its columns' values, and the roles that they have been given."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from ...errors import SourceError
from . import vocabulary
from .formats import Export, open_table
from .table_reader import Cells
from .vocabulary import Role

MANY_VALUES = 1_000


class TableSample:
    """A table's first rows and its columns' distinct values, with the columns in use so far.

    Args:
        export: The table.
        given: The user's settings, whose column names help to find the header.
        encoding: The encoding of a text file. By default it is detected.

    Attributes:
        notes: What the user should check of the guesses.
        with_gaps: The columns in which `values` has met an empty cell.
    """

    def __init__(self, export: Export, given: Iterable[Any], encoding: str = "") -> None:
        self.reader = open_table(export, vocabulary.name_finder(given), encoding)
        self.notes: list[str] = []
        self.with_gaps: set[str] = set()
        self._used: set[str] = set()
        self._cells: dict[str, Cells] = {}
        self._values: dict[str, list[str]] = {}

    @property
    def unused(self) -> list[str]:
        return [name for name in self.reader.names if name not in self._used]

    def cells(self, *names: str) -> list[Cells]:
        """Some columns' first batch of cells."""
        if wanted := [name for name in names if name not in self._cells]:
            if not (rows := next(self.reader.read(*wanted), None)):
                raise SourceError(f"{self.reader.path} has the names of its columns, but no rows.")
            self._cells |= rows.cells
        return [self._cells[name] for name in names]

    def values(self, *names: str) -> list[list[str]]:
        """Some columns' distinct values in the whole table, or else the first `MANY_VALUES`.

        An export may be sorted by any column, so its first rows say little of these.
        """
        if found := {name: {} for name in names if name not in self._values}:
            for rows in self.reader.read(*found):
                self.with_gaps.update(name for name in found if rows[name].text.null_count)
                growing = [name for name, each in found.items() if len(each) < MANY_VALUES]
                for name in growing:
                    found[name] |= dict.fromkeys(rows[name].values)
                if all(len(each) >= MANY_VALUES for each in found.values()):
                    break
            self._values |= {name: list(islice(each, MANY_VALUES)) for name, each in found.items()}
        return [self._values[name] for name in names]

    def use(self, name: str, flag: str = "") -> str:
        """Mark the column that the user named with `flag` as used, and return its exact name."""
        found = name and self.reader.column(name, flag)
        self._used.update(self.reader.parts_of(found))
        return found

    def release(self, name: str) -> None:
        self._used.discard(name)

    def candidates(self, role: Role) -> list[str]:
        """The unused columns whose names suit a role, likeliest first."""
        return vocabulary.candidates(role, self.unused)
