"""The canonical form of a link, which files and topics share.

A link is the id of something that ties payments together, such as a device or an IP address.
"""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .categories import MISSING

_MISSING = pa.array(sorted(MISSING))
_WHOLE = re.compile(r"^(-?(?:0|[1-9]\d*))\.0$", re.ASCII)


def canonical_link(text: str) -> str | None:
    """Return the one spelling of a link, or None if it is missing.

    Padding is removed. So is the ".0" of a whole number, which pandas writes as soon as a column
    of numbers has a gap. Any other text stays as it is, leading zeros included.
    """
    text = text.strip()
    text = _WHOLE.sub(r"\1", text) if text.endswith(".0") else text
    return None if text in MISSING else text


def canonical_links(text: Any) -> pa.Array:
    """`canonical_link`, for a whole Arrow array of strings at once."""
    text = pc.utf8_trim_whitespace(text)
    if pc.any(pc.ends_with(text, ".0")).as_py():  # most batches are spared the expression
        text = pc.replace_substring_regex(text, _WHOLE.pattern, r"\1")
    return pc.if_else(pc.is_in(text, _MISSING), None, text)
