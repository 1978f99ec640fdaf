"""Parses which way money went in a statement's row: True for a credit, and False for a debit."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .numbers import NumberParser, is_no_number
from .parser import InvalidValue, Parser, Shortcut, tidied

_DEBIT = re.compile(
    r"d|dr|db|dbt|dbit|deb|d[eé]bit(?:o|ed)?|s|soll|af|out(?:going|bound|flow)?|sent|"
    r"(?:money|paid|pay)[-_ ]?out|withdrawal|ausgang|belastung|-"
)
_CREDIT = re.compile(
    r"c|cr|cdt|crdt|cred|cr[eé]dit(?:o|ed)?|h|haben|bij|in(?:coming|bound|flow)?|received|"
    r"(?:money|paid|pay)[-_ ]?in|deposit|eingang|gutschrift|\+"
)


def is_credit(text: str) -> bool | None:
    """Whether a word such as CRDT or DBIT means a credit. None if it means neither side."""
    word = tidied(text).lower().rstrip(".")
    return True if _CREDIT.fullmatch(word) else False if _DEBIT.fullmatch(word) else None


class DirectionParser(Parser):
    """Parses the words for a debit and a credit."""

    type = pa.bool_()

    def _parse(self, value: Any) -> bool | None:
        if (found := is_credit(text := str(value))) is None and not is_no_number(text):
            raise InvalidValue("is neither a debit nor a credit, as DBIT and CRDT are. Correct it.")
        return found


class SignParser(Parser):
    """Parses a statement's signed amounts, of which the positive ones are credits."""

    type = pa.bool_()

    def __init__(self, amounts: NumberParser) -> None:
        self._amounts = amounts

    def parse(self, value: Any) -> bool | None:
        return self._parse(value)

    def _parse(self, value: Any) -> bool | None:
        return None if (amount := self._amounts.parse(value)) is None else amount > 0

    def _shortcut(self, values: Any) -> Shortcut | None:
        amounts, _ = self._amounts.parse_column(values)
        credits = pc.greater(amounts, pa.scalar(0.0))
        return credits, credits.is_valid().to_numpy(zero_copy_only=False)
