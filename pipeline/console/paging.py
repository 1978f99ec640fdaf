"""One page of a long list."""

import math
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, slots=True)
class Page:
    """A page's `number`, from 1, among `pages` of `size` items each."""

    number: int
    pages: int
    size: int

    @classmethod
    def of(cls, wanted: int, items: int, size: int) -> Self:
        """The page that was asked for or, if there is no such page, the nearest."""
        pages = max(math.ceil(items / size), 1)
        return cls(min(max(wanted, 1), pages), pages, size)

    @property
    def sql(self) -> str:
        return f"LIMIT {self.size} OFFSET {(self.number - 1) * self.size}"
