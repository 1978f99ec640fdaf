"""Parses labels, and what they are about."""

import re
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from ...records import Kind, canonical_category
from .parser import InvalidValue, Parser, Section, Shortcut, as_text, tidied

_ILLICIT = re.compile(
    r"\+?1(?:[.,]0*)?|t|true|y|yes|ja|oui|s[ií]|wahr|vrai|illicit|chargeback|"
    r"(?:confirmed[-_ ])?fraud(?:ulent)?"
)
_LICIT = re.compile(
    r"0(?:[.,]0*)?|f|false|n|no|nein|non|falsch|faux|"
    r"(?:no[nt]?[-_ ]?)fraud|licit|legit(?:imate)?|genuine|normal|valid|ok|"
    r"cleared|false[-_ ]positive"
)
# These three are matched without spaces and punctuation, so that "underReview" is "under_review".
_WITHDRAWN = re.compile(r"null|withdrawn?|withdrawal|retracted|revoked")
_UNKNOWN = re.compile(
    r"na|nan|nat|none|unknown|unlabell?ed|unspecified|inconclusive|undetermined|closed|secondchargeback"
)
_OPEN = re.compile(
    r"(?:warning|dispute|chargeback|case)?(?:"
    r"(?:pending|awaiting|waiting|needs|requires|underreview|requestfor|notificationof).*|"
    r"(?:information|evidence)supplied|representment|active|"
    r"(?:response|evidence|information|action|review|decision)(?:pending|required|needed)|"
    r"(?:under|in|manual)?(?:review|investigation|dispute|progress|process|arbitration)|"
    r"(?:re)?open(?:ed)?|new|created|initiated|received|(?:evidence)?submitted|responded|"
    r"reviewing|investigating|processing|escalated|onhold|ongoing|inquiry|prearbitration|"
    r"disputed|undefended|suspected(?:fraud)?|un(?:decided|resolved|confirmed|reviewed)|tb[cd]|"
    r"offen|inbearbeitung|inprüfung|ausstehend|encours|enattente|pendiente|pendente)"
)
_SEPARATORS = re.compile(r"[\W_]+")


class LabelParser(Parser):
    """Parses labels: 1 for illicit, 0 for licit, and None for any value that decides nothing.

    Args:
        section: Where `illicit` is set.
        illicit: If there are any, these values mean illicit, and any other outcome means licit.
    """

    type = pa.int8()

    def __init__(self, section: Section, illicit: Sequence[str] = ()) -> None:
        self._setting = section.setting("illicit")
        self._illicit = {_canonical(tidied(value)) for value in illicit}

    def _parse(self, value: Any) -> int | None:
        meaning = self.meaning(value)
        return meaning if isinstance(meaning, int) else None

    def meaning(self, value: Any) -> int | str | None:
        """1, 0, "open" for a case that is yet to end, "unknown", or None for a withdrawal."""
        if isinstance(value, list | dict):
            raise InvalidValue("is not one text or number.")
        word = (text := tidied(as_text(value) or "")).lower()
        if _canonical(word) in self._illicit if self._illicit else _ILLICIT.fullmatch(word):
            return 1
        letters = _SEPARATORS.sub("", word)
        if text == "\\N" or _WITHDRAWN.fullmatch(letters):
            return None
        if not word.strip("-?\N{EN DASH}\N{EM DASH}") or _UNKNOWN.fullmatch(letters):
            return "unknown"
        if _OPEN.fullmatch(letters):
            return "open"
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


class UndecidedParser(Parser):
    """Parses the same values as a `LabelParser`, for the column `undecided`."""

    type = pa.string()

    def __init__(self, labels: LabelParser) -> None:
        self._labels = labels

    def _parse(self, value: Any) -> str | None:
        meaning = self._labels.meaning(value)
        return meaning if isinstance(meaning, str) else None

    def _shortcut(self, values: Any) -> Shortcut | None:
        if values.type != pa.int64():
            return None
        return pa.nulls(len(values), self.type), np.ones(len(values), bool)


class FlagParser(Parser):
    """Parses a boolean."""

    type = pa.bool_()

    def _parse(self, value: Any) -> bool:
        if type(value) is not bool:
            raise InvalidValue("is neither true nor false.")
        return value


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
