"""Paths, by which a mapping says where a record has a field.

`payment.legs.0.id` reaches into objects and lists. `bank+account` joins two fields, with a slash
between their values. A key that itself holds a dot or a plus is found too.
"""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple, Self

from ..records.categories import MISSING
from .values.wrappers import as_text

ABSENT: Any = object()  # unlike a null, which a record does have
JOINED_BY = "/"

_LONGEST_NAME = 1_000


class Path(NamedTuple):
    """The keys that lead to a field. As text they have dots between them."""

    keys: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(tuple(text.split(".")))

    def __str__(self) -> str:
        return ".".join(self.keys)

    @property
    def parts(self) -> "list[Path]":
        """The paths that this one joins, or only itself."""
        text = str(self)
        return [Path.of(each.strip()) for each in text.split("+")] if "+" in text else [self]

    def find(self, record: Any) -> Any:
        """The field's value in a record, or `ABSENT`."""
        value = record
        for key in self.keys:  # the usual case, several times sooner than `_descend`
            value = value.get(key, ABSENT) if type(value) is dict else ABSENT
        if value is not ABSENT:
            return value
        if (value := _descend(record, self.keys)) is not ABSENT or len(parts := self.parts) == 1:
            return value
        texts = [(as_text(each.get(record)) or "").strip() for each in parts]
        return JOINED_BY.join(texts) if MISSING.isdisjoint(texts) else ABSENT

    def get(self, record: Any) -> Any:
        """The field's value in a record, or None."""
        return None if (value := self.find(record)) is ABSENT else value

    def get_each(self, records: list[Any]) -> list[Any]:
        """`get` for each record, and far sooner if they all have the field."""
        with suppress(KeyError, TypeError):
            values: Any = records
            for key in self.keys:
                values = map(itemgetter(key), values)
            return list(values)
        return list(map(self.get, records))

    def put(self, record: dict[str, Any], value: Any) -> None:
        """Set the field, so that `find` gives `value`."""
        *parents, last = self.keys if len(self.parts) == 1 else [str(self)]
        for key in parents:
            record = record.setdefault(key, {})
        record[last] = value


def plain(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return _plain(name[:_LONGEST_NAME])


@lru_cache(maxsize=1 << 16)
def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def _descend(value: Any, keys: Sequence[str]) -> Any:
    if not keys:
        return value
    if type(value) is list and keys[0].isdecimal() and int(keys[0]) < len(value):
        return _descend(value[int(keys[0])], keys[1:])
    if type(value) is dict:
        for n in range(1, len(keys) + 1):
            key = ".".join(keys[:n])
            if key in value and (found := _descend(value[key], keys[n:])) is not ABSENT:
                return found
    return ABSENT
