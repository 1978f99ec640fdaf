"""Parses labels, and what they are about."""

import re
from collections.abc import Sequence
from typing import Any, get_args

import pyarrow as pa

from ...records.categories import MISSING, canonical_category
from ...records.types import Kind
from .parser import InvalidValue, Parser, Section, Shortcut, tidied
from .wrappers import as_text

_ILLICIT = re.compile(
    r"\+?1(?:[.,]0*)?|t|true|y|yes|ja|oui|s[ií]|wahr|vrai|illicit|chargeback|"
    r"(?:confirmed[-_ ])?fraud(?:ulent)?"
)
_LICIT = re.compile(
    r"0(?:[.,]0*)?|f|false|n|no|nein|non|falsch|faux|"
    r"(?:no[nt]?[-_ ]?)fraud|licit|legit(?:imate)?|genuine|normal|valid|ok|"
    r"cleared|false[-_ ]positive"
)
_UNKNOWN = re.compile(r"[-?]|na|none|null|unknown|unlabell?ed|pending")


class LabelParser(Parser):
    """Parses labels: 1 for illicit, 0 for licit, and None for unknown.

    Args:
        section: Where `illicit` is set.
        illicit: If there are any, these values mean illicit, and any other known one means licit.
    """

    type = pa.int8()

    def __init__(self, section: Section, illicit: Sequence[str] = ()) -> None:
        self._setting = section.setting("illicit")
        self._illicit = {_canonical(tidied(value)) for value in illicit}

    def _parse(self, value: Any) -> int | None:
        if isinstance(value, list | dict):
            raise InvalidValue("is not one text or number.")
        word = (text := tidied(as_text(value) or "")).lower()
        if _canonical(word) in self._illicit if self._illicit else _ILLICIT.fullmatch(word):
            return 1
        if text in MISSING or _UNKNOWN.fullmatch(word):
            return None
        if self._illicit or _LICIT.fullmatch(word):
            return 0
        raise InvalidValue(
            "is not a label such as 1 or 0, yes or no. List the values that mean illicit in "
            f"{self._setting}."
        )

    def _shortcut(self, values: Any) -> Shortcut | None:
        if self._illicit or values.type != pa.int64():
            return None
        numbers = values.fill_null(0).to_numpy()
        return values.cast(self.type, safe=False), (numbers == 0) | (numbers == 1)


class KindParser(Parser):
    """Parses whether a label is about an edge or a node."""

    type = pa.string()

    def _parse(self, value: Any) -> str:
        if value not in get_args(Kind):
            raise InvalidValue('is neither "edge" nor "node".')
        return value


def _canonical(word: str) -> str:
    """A listed value's one spelling, so that the code 4837.0 is 4837."""
    return (canonical_category(word) or word).lower()
