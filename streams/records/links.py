"""The canonical form of a link, which files and topics share.

A link is the id of something that ties payments together, such as a device or an IP address.
"""

import re

from .categories import MISSING

_WHOLE = re.compile(r"^(-?(?:0|[1-9]\d*))\.0$", re.ASCII)


def canonical_link(text: str) -> str | None:
    """Return the one spelling of a link, or None if it is missing.

    Padding is removed. So is the ".0" of a whole number, which pandas writes as soon as a column
    of numbers has a gap. Any other text stays as it is, leading zeros included.
    """
    text = text.strip()
    text = _WHOLE.sub(r"\1", text) if text.endswith(".0") else text
    return None if text in MISSING else text
