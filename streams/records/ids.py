"""The normal form of an id, under `edges.normalise_ids`.

Only spellings that can mean nothing else are made one. Letter case in general is kept, since it
tells apart base58 addresses and many systems' own ids.
"""

import re
import unicodedata

from .links import canonical_link

_INVISIBLE = re.compile("[\0\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff\xad]")
_PART = re.compile(r"[^:/]+")  # a prefix ends in a colon, and joined columns have a slash between
_CASELESS = re.compile(
    r"0x[\da-f]+|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[^\s@]+@[^\s@.]+\.[^\s@]+",
    re.I | re.ASCII,
)
# A whole number as a decimal column prints it, and text as a spreadsheet's formula protects it.
_WRAPPED = re.compile(r'(0|-?[1-9]\d*)\.0+|(0)E-\d+|="(.+)"', re.ASCII)
_IBAN = re.compile(r"[a-z]{2}\d\d(?: ?[a-z\d]){11,30}", re.I | re.ASCII)

# An id in which this finds nothing, and that is no word for a missing value, is in normal form.
MAY_CHANGE = (
    r"[^!-~]|\.0+$|^0E-|^=|0X|0x[\da-f]*[A-F]|[A-Z].*@|@.*[A-Z]|[A-F][\da-fA-F-]*-[\da-fA-F]{12}|"
    r"-[\da-f]{4}-[\da-f]*[A-F]|(?:^|[:/])(?:[a-z][a-zA-Z]\d\d|[A-Z][a-z]\d\d|[A-Z]{2}\d\d\w*[a-z])"
)


def normal_id(text: str) -> str | None:
    """Return the one spelling of an id, or None if the text is a word for a missing value.

    Text is in Unicode's NFKC form, with single plain spaces and no invisible marks. Hexadecimal
    addresses, UUIDs and e-mail addresses are in lower case, and an IBAN in its electronic form.
    """
    text = " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).split())
    if wrapped := _WRAPPED.fullmatch(text):
        text = "".join(filter(None, wrapped.groups()))
    return ((text := canonical_link(text) or "") and _PART.sub(_normal_part, text)) or None


def _normal_part(found: re.Match[str]) -> str:
    if _CASELESS.fullmatch(part := found[0]):
        return part.lower()
    if _IBAN.fullmatch(part):
        iban = part.replace(" ", "").upper()
        if int("".join(str(int(each, 36)) for each in iban[4:] + iban[:4])) % 97 == 1:
            return iban
    return part
