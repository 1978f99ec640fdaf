"""Parses the fields whose values are texts: ids, links and categories."""

from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...records import (
    MAX_ID_LENGTH,
    MAY_CHANGE,
    MISSING,
    PLACEHOLDER,
    IdForm,
    canonical_category,
    canonical_link,
    in_form,
    is_placeholder,
    is_rounded,
)
from .parser import MAX_EXACT_FLOAT, InvalidValue, Parser, Shortcut, unwrapped

_MISSING = pa.array(sorted(MISSING))
_TOO_LONG = f"is longer than the {MAX_ID_LENGTH} characters that an id may have."
_TOO_LONG_WITH_PREFIX = f"is longer, with its prefix, than {MAX_ID_LENGTH} characters."


class IdParser(Parser):
    """Parses the ids of edges and of accounts, which stay text: 007 is not 7.

    Args:
        prefix: Goes before each id.
        normalise: The form that ids get.
        known: Prefixes that an id may have already, and then it gets no other.

    Attributes:
        respelt: The last id that was not in its normal form, and that form.
    """

    type = pa.string()
    _unusual = r"\+"  # finds every id that the rule may change or refuse

    def __init__(
        self, prefix: str = "", *, normalise: IdForm = False, known: tuple[str, ...] = ()
    ) -> None:
        self.respelt: tuple[str, str] | None = None
        self._prefix, self._known = prefix, known
        self._normalise: IdForm = normalise

    def _parse(self, value: Any) -> str | None:
        text = given = value if type(value) is str else _spelt(value)
        if not text:
            raise InvalidValue("is empty.")
        if len(text) > 4 * MAX_ID_LENGTH:
            raise InvalidValue(_TOO_LONG)
        if is_rounded(text):
            raise InvalidValue(
                "is an id that a spreadsheet has rounded. Export the column as text."
            )
        if self._normalise and (text := in_form(text, self._normalise)) and text != given:
            self.respelt = given, text
        if text and not text.startswith(self._known):
            text = self._prefix + text
        if text and len(text) > MAX_ID_LENGTH:
            raise InvalidValue(_TOO_LONG_WITH_PREFIX if self._prefix else _TOO_LONG)
        return text or None

    def _shortcut(self, values: Any) -> Shortcut | None:
        if pa.types.is_floating(values.type):
            return None
        ids = values.cast(pa.string())
        lengths = pc.binary_length(ids).fill_null(0).to_numpy()
        unusual = f"{self._unusual}|{MAY_CHANGE}" if self._normalise else self._unusual
        left = pc.match_substring_regex(ids, unusual)
        if self._normalise or self._unusual != IdParser._unusual:
            left = pc.or_(left, pc.is_in(ids, _MISSING))
        fits = (lengths > 0) & (lengths <= MAX_ID_LENGTH - len(self._prefix))
        prefixed = pc.utf8_replace_slice(ids, 0, 0, self._prefix) if self._prefix else ids
        for known in self._known:
            prefixed = pc.if_else(pc.starts_with(ids, known), ids, prefixed)
        return prefixed, fits & ~np.asarray(left.fill_null(False))


class LinkParser(IdParser):
    """Parses links: ids such as a device's, which may be missing. A placeholder is no link."""

    _unusual = rf"\+|[^!-~]|\.0$|^{PLACEHOLDER}$"

    def is_given(self, value: Any) -> bool:
        return self._link(unwrapped(value) if type(value) is dict else value) is not None

    def _parse(self, value: Any) -> str | None:
        return None if (link := self._link(value)) is None or is_placeholder(link) else link

    def _link(self, value: Any) -> str | None:
        if type(value) is float and value != value:
            return None
        text = canonical_link(value) if type(value) is str else value
        return None if text is None else super()._parse(text)


class CategoryParser(Parser):
    """Parses categories to their `canonical_category`."""

    type = pa.string()

    def _parse(self, value: Any) -> str | None:
        if isinstance(value, list | dict | bytes):
            raise InvalidValue("is not one text or number.")
        return canonical_category(value)


def _spelt(value: Any) -> str:
    if type(value) in (int, UUID):
        return str(value)
    exact = {float: MAX_EXACT_FLOAT, Decimal: 1e300}.get(type(value))
    if exact and value == value and abs(value) < exact and value == int(value):
        return str(int(value))
    raise InvalidValue("is not an id, which is a text or a whole number.")
