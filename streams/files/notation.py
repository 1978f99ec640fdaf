"""Finds a column's decimal mark or order of dates, by reading on until a value shows it."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from typing import Self

from ..serde.paths import Path
from ..serde.validation import Notation
from ..serde.values.dates import likely_orders, split_time
from ..serde.values.numbers import split_number
from ..serde.values.parser import Section, tidied
from ..serde.values.times import ALL_ORDERS
from .mapping import FileMapping
from .table_reader import TableReader


@dataclass(frozen=True, kw_only=True)
class FileNotation(Notation):
    """How a file writes numbers and times, where its settings leave that to each column."""

    reader: TableReader
    _marks: dict[Path, str | None] = field(default_factory=dict)
    _orders: dict[Path, Set[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, reader: TableReader, mapping: FileMapping) -> Self:
        section, file = Section("edges.file", has_flags=True), mapping.edges
        return cls(
            section,
            mapping.own_axis,
            file.decimal,
            file.date_order,
            small_epochs=False,
            bare_has_point=False,
            reader=reader,
        )

    def mark_of(self, path: Path) -> str | None:
        if self.decimal != "auto":
            return self.decimal
        if path not in self._marks:
            numbers = filter(None, map(split_number, self._values(path)))
            self._marks[path] = next((each.marks for each in numbers if len(each.marks) == 1), None)
        return self._marks[path]

    def orders_of(self, path: Path) -> Set[str]:
        if self.date_order != "auto":
            return {self.date_order}
        if path not in self._orders:
            orders: Set[str] = ALL_ORDERS
            for time in filter(None, map(split_time, map(tidied, self._values(path)))):
                # A date that fits no remaining order is reported when it is parsed.
                if len(orders := orders & likely_orders(time.day) or orders) == 1:
                    break
            self._orders[path] = orders
        return self._orders[path]

    def _values(self, path: Path) -> Iterator[str]:
        name = self.reader.column(str(path), self.section.name)
        return (value for rows in self.reader.read(name) for value in rows[name].values)
