"""Users' text files: the encoding of one that is read, and safe cells in a CSV that is written."""

from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

_USUAL = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_BLOCK_BYTES = 1 << 14


def encoding_of(sample: bytes) -> str:
    """Which of the encodings that editors and spreadsheets save in suits a file's `sample`."""
    import chardet

    return (
        chardet.detect(sample, max_bytes=1 << 30, include_encodings=_USUAL)["encoding"] or "utf-8"
    )


def encoding_of_file(path: Path) -> str:
    """The encoding that suits a file's first bytes beyond ASCII, however late they come."""
    with path.open("rb") as file:
        blocks = iter(partial(file.read, _BLOCK_BYTES), b"")
        telling = next((each for each in blocks if b"\0" in each or not each.isascii()), b"")
        return encoding_of(telling + next(blocks, b""))  # a block may end within a character


# Where a formula could begin: a spreadsheet may trim a cell's spaces, read full-width signs as
# plain ones, and, in many locales, begin a new cell at a semicolon or a tab despite our quotes.
_FORMULA = r'(^|[;\t\r\n])([\pZ\pC"]*[-=+@\x{FF0D}\x{FF1D}\x{FF0B}\x{FF20}])'


def inert(texts: Any) -> Any:
    """An Arrow column of texts, with an apostrophe before whatever could begin a formula."""
    return pc.replace_substring_regex(texts, _FORMULA, r"\1'\2")
