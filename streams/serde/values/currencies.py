"""Parses currencies: to their rates, and to the number of their minor units in a unit."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import pyarrow as pa

from ...records.categories import canonical_category
from .numbers import is_no_number, split_number
from .parser import InvalidValue, Parser, tidied

_SIGNS = {"€": "EUR", "£": "GBP", "₹": "INR"}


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


def _letters(currency: str) -> str:
    """The letters of a currency's number in ISO 4217, or of a sign that only one currency has."""
    code = currency_code(currency)
    return _by_number().get(code, code) if code.isdecimal() else _SIGNS.get(code, code)


@cache
def _by_number() -> dict[str, str]:
    from iso4217 import Currency

    return {str(each.number): each.code for each in Currency}


class RateParser(Parser):
    """Parses a currency, alone or beside an amount, to the number that `rates` has for it."""

    type = pa.float64()

    def __init__(self, rates: Mapping[str, float]) -> None:
        self._rates = {_letters(currency): float(rate) for currency, rate in rates.items()}

    def parse(self, value: Any) -> float | None:
        if type(value) is dict:  # Protobuf's Money names its own
            value = value.get("currency_code") or value.get("currencyCode") or value
        return super().parse(value)

    def _parse(self, value: Any) -> float | None:
        if is_no_number(text := str(value).strip()):
            return None
        written = split_number(text)
        if (rate := self._rates.get(_letters((written and written.currency) or text))) is None:
            raise InvalidValue(
                "names no currency in edges.rates. Add its rate there (init --rates)."
            )
        return rate
