"""Compiles `LIKE`, `ILIKE` and `starts_with` to a test of one text."""

import fnmatch
import re
from collections.abc import Callable
from typing import Any

from ....streams.records.ids import printed_forms

Matcher = Callable[[str], Any]

_LIKE_AS_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})
_ONLY_DIGITS = re.compile(r"[\d%]*", re.ASCII)
_GAP = "[- :0]"  # what printing may add to an id


def matcher(pattern: str, *, is_start: bool, caseless: bool) -> Matcher:
    """Whether a text fits a pattern of `LIKE` or, with `is_start`, begins with it."""
    # fnmatch's expressions take linear time, however many wildcards they have.
    regex = re.escape(pattern) if is_start else fnmatch.translate(pattern.translate(_LIKE_AS_GLOB))
    return re.compile(regex, re.I if caseless else 0).match


def id_matcher(pattern: str, *, is_start: bool, caseless: bool) -> Matcher:
    """Whether a canonical id fits a pattern as it is, or in any form in which it is printed.

    A part of an id has no canonical form: nothing says that "GB82 WEST" begins an IBAN.
    """
    exact = matcher(pattern, is_start=is_start, caseless=caseless)
    if _ONLY_DIGITS.fullmatch(pattern):
        return exact
    printed = matcher(pattern, is_start=is_start, caseless=True)
    # Every printed form has the id's own characters, so most ids are ruled out at little cost.
    pieces = [pattern] if is_start else re.split("[%_]", pattern)
    needed = re.sub(_GAP, "", max(pieces, key=len))
    may_fit = re.compile(f"{_GAP}*".join(map(re.escape, needed)), re.I).search
    return lambda id: may_fit(id) and (exact(id) or any(map(printed, printed_forms(id))))
