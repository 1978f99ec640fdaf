"""The canonical forms of ids, categories, links and sets of IP addresses.

Files, topics, lists, rules and searches all share them, so that two spellings of one thing match.

Only spellings that can mean nothing else are made one. Letter case in general is kept, since it
tells apart base58 addresses and many systems' own ids.

Rules compare ids in their `canonical_id` in every home. What a home stores depends on its
`edges.normalise_ids`, which is fixed once it has data. So neither form may ever change: an
account's history would split.
"""

import re
import unicodedata
from decimal import Decimal
from ipaddress import (
    IPv4Address,
    IPv4Network,
    IPv6Address,
    IPv6Network,
    ip_address,
    ip_network,
    summarize_address_range,
)
from typing import Any, Literal

import pyarrow as pa

# The canonical form of a category, which files and topics share. A model hashes a category's text,
# so `7995` in a training file and `7995.0` on a topic must become the same text. Readers apply this
# form to new input. What the archive holds is never rewritten.

# What databases and spreadsheets write for a missing value. Not "NA", which is also Namibia.
MISSING = frozenset(["", "NULL", "null", "\\N", "NaN", "nan", "N/A", "n/a", "#N/A"])

_BOOLEANS = {"true": "True", "false": "False"}
# How programs print a float or a decimal. "007" and "12E4" are codes, and do not match.
_FRACTIONAL = re.compile(
    r"-?(?:0|[1-9]\d*)(?:\.\d+(?:[eE][-+]?\d{1,3})?|[eE][-+]\d{1,3})", re.ASCII
)


def canonical_category(value: str | float | bool | None) -> str | None:
    """Return the one spelling of a category, or None if the value is missing.

    Padding is removed, booleans become "True" and "False", and a number loses its exponent and
    the zeros that end its fraction. No digit is rounded, and any other text stays as it is.
    """
    if value is None or (text := str(value).strip()) in MISSING:
        return None
    if _FRACTIONAL.fullmatch(text):
        number = Decimal(text)
        digits = f"{number:f}" if number else "0"
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    return _BOOLEANS.get(text.lower(), text)


def canonical_categories(text: Any) -> pa.Array:
    """Apply `canonical_category` to an Arrow array of strings, once for each distinct value."""
    encoded = text.dictionary_encode()
    distinct = list(map(canonical_category, encoded.dictionary.to_pylist()))
    return pa.array(distinct, pa.string()).take(encoded.indices)


# The values of `edges.normalise_ids`. False: as written. True: `normal_id`. "all": `canonical_id`.
IdForm = bool | Literal["all"]

_INVISIBLE = re.compile("[\0\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff\xad]")
_PART = re.compile(r"[^:/]+")  # a prefix ends in a colon, and joined columns have a slash between
_CASELESS = re.compile(
    r"0x[\da-f]+|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[^\s@]+@[^\s@.]+\.[^\s@]+",
    re.I | re.ASCII,
)
# A whole number as a decimal column prints it, and text as a spreadsheet's formula protects it.
_WRAPPED = re.compile(r'(0|-?[1-9]\d*)\.0+|(0)E-\d+|="(.+)"', re.ASCII)
_WHOLE = re.compile(r"^(-?(?:0|[1-9]\d*))\.0$", re.ASCII)
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d\d")
_IBAN = re.compile(r"[a-z]{2}\d\d(?: ?[a-z\d]){11,30}", re.I | re.ASCII)
_GAP = r"(?: ?[-.\u2010-\u2015\u2212] ?| )"
_GAPS = re.compile(_GAP)
# A card's number or an IBAN in the groups in which it is printed, or digits after the apostrophe
# by which a spreadsheet keeps them text.
_GROUPED = re.compile(
    rf"(?<![^:/])(?:(?P<card>(?:\d{{4}}{_GAP}){{3}}(?:\d{{1,7}}|\d{{4}}{_GAP}\d{{1,3}})"
    rf"|\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}})"
    rf"|(?P<iban>[a-z]{{2}}\d\d(?:{_GAP}[a-z\d]{{1,18}}){{2,8}})|'(?P<digits>\d+))(?![^:/])",
    re.I | re.ASCII,
)
_CARD = re.compile(r"\d{13,19}", re.ASCII)
_DOUBLED = str.maketrans("0123456789", "0246813579")  # the sum of the digits of twice a digit
_IP = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}|\[?[\da-f]{0,4}:[\da-f]{0,4}:[\da-f:.]*\]?", re.I | re.A)

# An id in which this finds nothing, and that is no word for a missing value, is in every form.
MAY_CHANGE = (
    r"[^!-~]|\.0+$|^0E-|^=|0X|0x[\da-f]*[A-F]|[A-Z].*@|@.*[A-Z]|[A-F][\da-fA-F-]*-[\da-fA-F]{12}|"
    r"-[\da-f]{4}-[\da-f]*[A-F]|(?:^|[:/])(?:[a-z][a-zA-Z]\d\d|[A-Z][a-z]\d\d|[A-Z]{2}\d\d\w*[a-z]|"
    r"[A-Z]{2}\d\d[-.]|\d{4}[-.]\d{4,6}[-.]\d{4}|')|::|(?::[\da-fA-F]{1,4}){6}"
)


def in_form(text: str, form: IdForm) -> str | None:
    """Return an id as a home with that `edges.normalise_ids` stores it, or None if missing."""
    if not form:
        return text
    return canonical_id(text) if form == "all" else normal_id(text)


def canonical_id(text: str) -> str | None:
    """Return the one spelling of an id, or None if the text is a word for a missing value.

    It is the `normal_id`, with a card's number or an IBAN in no groups if its check digits are
    right, and an IP address as `ipaddress` prints it.
    """
    if (id := normal_id(text)) is None or id.isalnum():
        return id
    if ":" in id and (address := address_of(id)):
        return str(address)
    return _GROUPED.sub(_ungrouped, id)


def normal_id(text: str) -> str | None:
    """Return an id as `plain_text`, or None if the text is a word for a missing value.

    Hexadecimal addresses, UUIDs and e-mail addresses are in lower case, and an IBAN that is
    printed with spaces is in its electronic form.
    """
    text = plain_text(text).strip()
    if wrapped := _WRAPPED.fullmatch(text):
        text = _WHOLE.sub(r"\1", "".join(filter(None, wrapped.groups())).strip())
    return None if text in MISSING else _PART.sub(_normal_part, text)


def plain_text(text: str) -> str:
    """Text in Unicode's NFKC form, with single plain spaces and no invisible marks."""
    if text.isascii() and text.isprintable() and "  " not in text:
        return text
    return re.sub(r"\s+", " ", unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)))


def printed_forms(id: str) -> list[str]:
    """The usual spellings of a canonical id that has several, and else none.

    Letter case counts in none of them, so they are given in one.
    """
    if _CASELESS.fullmatch(id):
        return [id]
    if is_card(id) or _is_iban(id):
        layouts = [[id[n : n + 4] for n in range(0, len(id), 4)]]
        if id.isdecimal() and len(id) in (14, 15):
            layouts.append([id[:4], id[4:10], id[10:]])
        return [id, *(gap.join(groups) for groups in layouts for gap in " -")]
    address = address_of(id) if ":" in id else None
    return [id, address.exploded] if address else []


def address_of(text: str) -> IPv4Address | IPv6Address | None:
    """The IP address that a text is, if any. An IPv4 address that is mapped to IPv6 is IPv4."""
    try:
        address = ip_address(text.strip("[]")) if _IP.fullmatch(text) else None
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_rounded(text: str) -> bool:
    """Whether a text is a long number as a spreadsheet shows it, such as 5.55556E+15."""
    return "+" in text and bool(_ROUNDED.fullmatch(text))


def _normal_part(found: re.Match[str]) -> str:
    if _CASELESS.fullmatch(part := found[0]):
        return part.lower()
    return part.replace(" ", "").upper() if _is_iban(part) else part


def _ungrouped(found: re.Match[str]) -> str:
    if found["digits"]:
        return found["digits"]
    joined = _GAPS.sub("", found[0]).upper()
    return joined if (is_card if found["card"] else _is_iban)(joined) else found[0]


def is_card(text: str) -> bool:
    """Whether a text is a number of a card's length that passes the Luhn check."""
    if not _CARD.fullmatch(text):
        return False
    doubled = text[-2::-2].translate(_DOUBLED)
    return sum(map(int, text[::-2] + doubled)) % 10 == 0


def _is_iban(text: str) -> bool:
    if not _IBAN.fullmatch(text):
        return False
    iban = text.replace(" ", "")
    return int("".join(str(int(each, 36)) for each in iban[4:] + iban[:4])) % 97 == 1


# The canonical form of a link, which files and topics share. A link is the id of something that
# ties payments together, such as a device or an IP address.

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


Network = IPv4Network | IPv6Network

_ADDRESS = r"(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-f]{0,4}(?::[\da-f.]{0,15}){2,7})"
_NETWORK = re.compile(
    rf"(?P<first>{_ADDRESS}) ?(?:- ?(?P<last>{_ADDRESS})|/ ?(?P<size>\d{{1,3}}|{_ADDRESS}))"
    r"|\d{1,3}(?:\.\d{1,3}){2}/\d\d?|\d{1,3}(?:\.\d{1,3}){1,2}(?:\.\*){1,2}",
    re.I | re.ASCII,
)
_MAPPED_BITS = 96  # of an IPv6 address, before the IPv4 address that it maps

# A quick test, which most ids fail.
may_be_network = _NETWORK.fullmatch


def networks_in(text: str) -> list[Network]:
    """The networks that a text such as 203.0.113.0/24 or 10.0.0.1-10.0.0.9 means. Most mean none.

    Raises:
        ValueError: If the text is evidently meant as a network, and is not one.
    """
    if not (found := may_be_network(text)):
        return []
    try:
        if found["last"]:
            ends: Any = address_of(found["first"]), address_of(found["last"])
            return list(summarize_address_range(*ends)) if any(ends) else []
        if found["first"] and ":" in text and not address_of(found["first"]):
            return []  # such as a time of day that is joined to a number
        network = ip_network(text.replace(" ", ""), strict=False)
    except (ValueError, TypeError):
        raise ValueError(f"{text!r} is no network, such as 203.0.113.0/24") from None
    if mapped := getattr(network.network_address, "ipv4_mapped", None):
        return [IPv4Network((mapped, network.prefixlen - _MAPPED_BITS))]
    return [network]
