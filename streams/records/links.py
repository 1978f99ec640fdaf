"""The canonical form of a link, which files and topics share.

A link is the id of something that ties payments together, such as a device or an IP address.
"""

import re

from .categories import MISSING

_WHOLE = re.compile(r"^(-?(?:0|[1-9]\d*))\.0$", re.ASCII)
# What systems write when they have no value. Every payment with one would be tied to all others.
_THING = r"device|id|ip|address|e-?mail|phone|user|customer|fingerprint|value|data|info"
_NOTHING = (
    r"unknown|none|null|nil|nan|na|n/a|n\.a\.?|undefined|unspecified|unavailable|missing|empty|"
    r"blank|default|anonymous|redacted|invalid|tbd|unbekannt|inconnu|desconocido|"
    r"not[-_ ]?(?:set|available|applicable|provided|found|known)"
)
PLACEHOLDER = (
    rf"(?i:[<(\[]?(?:{_NOTHING}|(?:no|{_NOTHING})(?:[-_ ]?(?:{_THING})){{1,2}}|"
    rf"(?:{_THING})[-_ ]?(?:{_NOTHING}))[>)\]]?|"
    rf"(?:{_NOTHING}|no|no[-_.]?(?:e?mail|reply))@.+|"
    # Zeros, as in the nil UUID, 0.0.0.0 and ::; mere punctuation; and all bits set.
    r"[-+0.:_ ?*#/(){}\[\]]+|0x0+|x{3,}|-1|999[-9 ]{4,}|ff[-:f]{10,}|255\.255\.255\.255|"
    # A proxy's own address, and what phones report in place of a MAC address or an Android id.
    r"localhost|127\.0\.0\.1|::1|02:00:00:00:00:00|9774d56d682e549c)"
)
_PLACEHOLDER = re.compile(PLACEHOLDER, re.ASCII)


def is_placeholder(link: str) -> bool:
    """Whether a link only stands in for one that is not known, as "unknown" and 0.0.0.0 do."""
    return bool(_PLACEHOLDER.fullmatch(link))


def canonical_link(text: str) -> str | None:
    """Return the one spelling of a link, or None if it is missing.

    Padding is removed. So is the ".0" of a whole number, which pandas writes as soon as a column
    of numbers has a gap. Any other text stays as it is, leading zeros included.
    """
    text = text.strip()
    text = _WHOLE.sub(r"\1", text) if text.endswith(".0") else text
    return None if text in MISSING else text
