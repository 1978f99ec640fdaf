"""Parses numbers and money as people and programs write them.

That is amounts such as 1,234.50, 1.234,50 €, ($12) and 5.00 DR; currencies, to their rates and
minor units; and whether a statement's row is a credit or a debit.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...records import MAX_MAGNITUDE, MISSING, canonical_category
from .parser import InvalidValue, Parser, Section, Shortcut, matches, tidied, unwrapped

DecimalMark = Literal["auto", ".", ","]

_SYMBOL = r"[$\xa2-\xa5\u058f\u060b\u09f2\u09f3\u0e3f\u17db\u20a0-\u20c0\ufdfc]"
_MAGNITUDE = "TSD|MIO|MIL|MLN|MRD|BLN|BIO"  # which look like currencies
_CURRENCY = rf"[A-Z]{{0,2}}{_SYMBOL}|(?!{_MAGNITUDE})[A-Z]{{3}}|(?:kr|Kč|zł|Ft|Fr|Rs|Rp|R)\.?"
_NUMBER = re.compile(
    rf"(?P<before>[-+( ]*(?:(?P<leading>{_CURRENCY})[-+( ]*)?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*[\d.,])?)(?P<exponent>(?:[eE][-+]?\d{1,3})?)"
    rf"(?P<after>[-) ]*(?:(?P<trailing>{_CURRENCY})[-) ]*)?)",
    re.ASCII,
)
# The signs around the digits, for which the bar stands.
_SIGNS = {"|": 1, "+|": 1, "-|": -1, "|-": -1, "(|)": -1}
# A bank statement's. A debit takes money away.
_SIDE = r"(?:(debit|deb|dbt|dr|db|d)|credit|cre|cdt|cr|c)\.?"
_SIDES = re.compile(rf"(?<![a-z]){_SIDE}$|^{_SIDE} ", re.I)
# With each decimal mark, the rest are for thousands, or for India's lakhs.
_DIGITS = {
    mark: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{other}' ]\d{{2,3}})*[{other}' ]\d{{3}})(?:[{mark}]\d*)?"
    )
    for mark, other in (".,", ",.")
}
# A dash in place of no cents, as in 12,- €, and in place of an accountant's zero, as in $ -.
_NO_CENTS = re.compile(r"(?<=\d[.,])[-\N{EN DASH}\N{EM DASH}]{1,2}")
_ZERO = re.compile(rf"(?<=^{_SYMBOL}) ?-$|^- ?(?={_SYMBOL}$)")
_NOTHING = re.compile(r"-|na|nan|null|none|n/a|<nil>", re.I)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{2,}={1,2}|A[A-Za-z0-9+/]{3}")
_BARE, _NO_THOUSANDS = re.compile(r"-?\d+\.\d+"), r"\d\d?|\d{4,30}"
_LONGEST = 200
_PLAIN_SIGNS = str.maketrans({"−": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
_NOT_A_NUMBER = "is not a number. Correct it, or leave it empty."


class Written(NamedTuple):
    """The parts of a number's text. `marks` are the decimal marks under which it makes sense."""

    sign: int
    digits: str
    exponent: str
    currency: str
    marks: str

    def value(self, mark: str) -> float:
        digits = re.sub(rf"[^\d{mark}]", "", self.digits).replace(",", ".")
        return self.sign * float(digits + self.exponent)


def split_number(text: str) -> Written | None:
    """Take a number's text apart. None means that it is no number under either decimal mark."""
    if len(text) > _LONGEST:
        return None
    text = _ZERO.sub("0", _NO_CENTS.sub("00", tidied(text).translate(_PLAIN_SIGNS)))
    side = _SIDES.search(text)
    if not (parts := _NUMBER.fullmatch(_SIDES.sub("", text, 1).strip() if side else text)):
        return None
    signs = re.sub(r"[^-+()|]", "", f"{parts['before']}|{parts['after']}")
    marks = "".join(mark for mark, digits in _DIGITS.items() if digits.fullmatch(parts["digits"]))
    if not marks or signs not in _SIGNS or (side and signs != "|"):
        return None
    sign = -1 if side and any(side.groups()) else _SIGNS[signs]
    currency = parts["leading"] or parts["trailing"] or ""
    return Written(sign, parts["digits"], parts["exponent"], currency, marks)


def is_no_number(text: str) -> bool:
    """Whether a text says that there is no number."""
    return text.strip() in MISSING or bool(_NOTHING.fullmatch(text.strip()))


class NumberParser(Parser):
    """Parses quantities.

    Args:
        section: Where the decimal mark is set.
        mark: Gives the decimal mark of text, or None if it is not known. It is called only for
            text that has a point or a comma, since it may have to search a file.
        factor: What each number is multiplied by.
        booleans: Whether true and false are read as 1 and 0.
        unsigned: Whether signs are dropped.
        bare_has_point: Whether, with no mark known, a bare 9.500 is read as programs write it.

    Attributes:
        currencies: The symbols and the codes that have been met beside the numbers.
        needed_mark: The decimal mark, once a number that could have had either has needed it.
    """

    type = pa.float64()

    def __init__(
        self,
        section: Section,
        mark: Callable[[], str | None],
        factor: float = 1,
        *,
        booleans: bool = False,
        unsigned: bool = False,
        bare_has_point: bool = False,
    ) -> None:
        self.currencies: set[str] = set()
        self.needed_mark: str | None = None
        self._unsigned, self._bare_has_point = unsigned, bare_has_point
        self._setting, self._mark = section.setting("decimal"), mark
        self._factor, self._booleans = factor, booleans

    def parse(self, value: Any) -> float | None:
        if type(value) is dict:
            value = unwrapped(value)
            # A serialiser's decimal, as in {"$numberDecimal": "9.500"}, has no thousands mark.
            value = float(value) if type(value) is str and _BARE.fullmatch(value) else value
        return None if value is None else self._parse(value)

    def _parse(self, value: Any) -> float | None:
        if (
            self._booleans
            and type(value) in (bool, str)
            and str(value).lower() in ("true", "false")
        ):
            return float(str(value).lower() == "true")
        if type(value) is str:
            value = self._read(value)
        elif type(value) not in (float, int, Decimal):
            raise InvalidValue(_NOT_A_NUMBER)
        if value is None or value != value:
            return None
        if abs(value) > 1e300 or abs(number := scale(float(value), self._factor)) > MAX_MAGNITUDE:
            raise InvalidValue(f"is beyond ±{MAX_MAGNITUDE:g}. Correct it, or set amount_scale.")
        return abs(number) if self._unsigned else number + 0.0  # which turns −0 into 0

    def _read(self, text: str) -> float | None:
        if not (written := split_number(text)):
            if is_no_number(text):
                return None
            if _BASE64.fullmatch(text):
                raise InvalidValue(
                    "is not a number. If it is Kafka Connect's decimal, its scale is needed: set "
                    "the converter's schemas.enable, or its decimal.format to NUMERIC."
                )
            raise InvalidValue(_NOT_A_NUMBER)
        mark = self._mark() if "." in written.digits or "," in written.digits else "."
        if mark is None and len(written.marks) == 1:
            mark = written.marks
        elif mark is None and self._bare_has_point and _BARE.fullmatch(text):
            mark = "."
        elif mark is None:
            raise InvalidValue(
                "could have a decimal mark or a thousands mark. "
                f'Set {self._setting} to "." or ",".',
                is_ambiguous=True,
            )
        if mark not in written.marks:
            raise InvalidValue(
                f"is not a number with the decimal mark {mark!r}. Correct it, or set "
                f"{self._setting}."
            )
        if len(written.marks) > 1 and written.value(".") != written.value(","):
            self.needed_mark = mark
        self.currencies.update(filter(None, [written.currency]))
        return written.value(mark)

    def _shortcut(self, values: Any) -> Shortcut:
        if pa.types.is_string(values.type):
            pointed = pc.any(pc.match_substring(values, ".")).as_py() and self._mark() != ","
            # Three digits after a point may be thousands, until the rule has found otherwise.
            digits = r"\d{1,30}" if self.needed_mark or self._bare_has_point else _NO_THOUSANDS
            plain = matches(values, r"-?\d{1,30}" + (rf"(?:\.(?:{digits}))?" if pointed else ""))
            values = pc.if_else(pa.array(plain), values, None)
        numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        with np.errstate(over="ignore"):
            numbers = scale(numbers, self._factor) + 0.0
        numbers = np.abs(numbers) if self._unsigned else numbers
        return pa.array(numbers, from_pandas=True), np.abs(numbers) <= MAX_MAGNITUDE


def scale(amount: Any, factor: float) -> Any:
    """Multiply amounts by `factor`, dividing instead where that is exact.

    1999 cents must equal an export's 19.99, which 1999 / 100 does and 1999 × 0.01 does not.
    """
    divisor = round(1 / factor)
    return amount / float(divisor) if divisor and 1 / divisor == factor else amount * factor


_CURRENCY_SIGNS = {"€": "EUR", "£": "GBP", "₹": "INR"}


def currency_code(currency: str) -> str:
    """A currency's one spelling. Its number in ISO 4217 may come as 036, 36 or 36.0."""
    return (canonical_category(tidied(currency)) or currency).upper().lstrip("0").rstrip(".")


def subunits(currency: str) -> int | None:
    """How many minor units make a unit, by ISO 4217: 100 for EUR and 1 for JPY. None if unknown."""
    return _subunits().get(currency_code(currency))


@cache
def _subunits() -> dict[str, int]:
    from iso4217 import Currency  # which parses its table

    return {
        code: 10**each.exponent
        for each in Currency
        if each.exponent is not None
        for code in (each.code, str(each.number))
    }


def currency_letters(currency: str) -> str:
    """The letters of a currency's number in ISO 4217, or of a sign that only one currency has."""
    code = currency_code(currency)
    return _by_number().get(code, code) if code.isdecimal() else _CURRENCY_SIGNS.get(code, code)


@cache
def _by_number() -> dict[str, str]:
    from iso4217 import Currency

    return {str(each.number): each.code for each in Currency}


_DEBIT = re.compile(
    r"d|dr|db|dbt|dbit|deb|d[eé]bit(?:o|ed)?|s|soll|af|out(?:going|bound|flow)?|sent|"
    r"(?:money|paid|pay)[-_ ]?out|withdrawal|ausgang|belastung|-"
)
_CREDIT = re.compile(
    r"c|cr|cdt|crdt|cred|cr[eé]dit(?:o|ed)?|h|haben|bij|in(?:coming|bound|flow)?|received|"
    r"(?:money|paid|pay)[-_ ]?in|deposit|eingang|gutschrift|\+"
)


def is_credit(text: str) -> bool | None:
    """Whether a word such as CRDT or DBIT means a credit. None if it means neither side."""
    word = tidied(text).lower().rstrip(".")
    return True if _CREDIT.fullmatch(word) else False if _DEBIT.fullmatch(word) else None


class DirectionParser(Parser):
    """Parses the words for a debit and a credit."""

    type = pa.bool_()

    def _parse(self, value: Any) -> bool | None:
        if (found := is_credit(text := str(value))) is None and not is_no_number(text):
            raise InvalidValue("is neither a debit nor a credit, as DBIT and CRDT are. Correct it.")
        return found


class SignParser(Parser):
    """Parses a statement's signed amounts, of which the positive ones are credits."""

    type = pa.bool_()

    def __init__(self, amounts: NumberParser) -> None:
        self._amounts = amounts

    def parse(self, value: Any) -> bool | None:
        return self._parse(value)

    def _parse(self, value: Any) -> bool | None:
        return None if (amount := self._amounts.parse(value)) is None else amount > 0

    def _shortcut(self, values: Any) -> Shortcut | None:
        amounts, _ = self._amounts.parse_column(values)
        credits = pc.greater(amounts, pa.scalar(0.0))
        return credits, credits.is_valid().to_numpy(zero_copy_only=False)
