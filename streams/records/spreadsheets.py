"""Keeps users' text from running as a formula, in a CSV file that is opened in a spreadsheet."""

from typing import Any

import pyarrow.compute as pc

# Where a formula could begin: a spreadsheet may trim a cell's spaces, read full-width signs as
# plain ones, and, in many locales, begin a new cell at a semicolon or a tab despite our quotes.
_FORMULA = r'(^|[;\t\r\n])([\pZ\pC"]*[-=+@\x{FF0D}\x{FF1D}\x{FF0B}\x{FF20}])'


def inert(texts: Any) -> Any:
    """An Arrow column of texts, with an apostrophe before whatever could begin a formula."""
    return pc.replace_substring_regex(texts, _FORMULA, r"\1'\2")
