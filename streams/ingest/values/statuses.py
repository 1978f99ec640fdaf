"""Parses a payment's status, in the words of banks, card networks and processors."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from ...records import Status, canonical_category
from .parser import InvalidValue, Parser, Section, as_text, tidied

# Matched in lower case, without spaces and punctuation. The four-letter codes are ISO 20022's.
_WORDS: dict[Status, str] = {
    "pending": "pending|pdng|auth|authori[sz]ed|authori[sz]ation|preauth|hold|held|onhold|reserved|"
    "initiated|created|processing|inprogress|submitted|rcvd|actc|accp|acsp|vorgemerkt",
    "completed": "completed?|settled|captured?|cleared|posted|booked|book|paid|approved|accepted|"
    "success(?:ful)?|succeeded|executed|processed|done|ok|acsc|accc|gebucht",
    "declined": "declined?|denied|refused|rejected|rjct|failed|failure|blocked|abgelehnt",
    "reversed": "reversed|reversal|reverted|returned|void(?:ed)?|cancell?ed|canc|expired|refunded|"
    "storniert",
    "refund": "refund|erstattung",
}
_PATTERNS = {status: re.compile(words) for status, words in _WORDS.items()}
_SEPARATORS = re.compile(r"[\W_]+")


class StatusParser(Parser):
    """Parses a status. An empty value states none.

    Args:
        own_words: The user's words for each status, which go before the usual ones.
    """

    type = pa.string()

    def __init__(self, section: Section, own_words: Mapping[Status, Sequence[str]]) -> None:
        self._setting = section.setting("statuses")
        self._own = {spelt(word): status for status, words in own_words.items() for word in words}

    def _parse(self, value: Any) -> str | None:
        if isinstance(value, list | dict):
            raise InvalidValue("is not one text or number.")
        if (word := spelt(as_text(value) or "")) in self._own or not word:
            return self._own.get(word)
        letters = _SEPARATORS.sub("", word)
        for status, pattern in _PATTERNS.items():
            if pattern.fullmatch(letters):
                return status
        raise InvalidValue(
            f"is no status such as {', '.join(_WORDS)}. Say which it is in {self._setting}.",
            is_ambiguous=True,
        )


def spelt(word: str) -> str:
    """A word's one spelling, so that the code 5.0 is 5. It is "" for one that means "missing"."""
    return (canonical_category(tidied(word)) or "").lower()
