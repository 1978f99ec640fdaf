"""The canonical form of an id, which edges, lists, rules and searches share.

Only spellings that can mean nothing else are made one. Letter case in general is kept, since it
tells apart base58 addresses and many systems' own ids.

Rules compare ids in their `canonical_id` in every home. What a home stores depends on its
`edges.normalise_ids`, which is fixed once it has data. So neither form may ever change: an
account's history would split.
"""

import re
import unicodedata
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Literal

from .categories import MISSING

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
