"""Parses currencies, and finds their rates."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .numbers import currency_letters, is_no_number, split_number, subunits
from .parser import InvalidValue, Parser

OWN_CURRENCY = ""  # of an amount that needs no converting
_LONGEST = 32

# For each currency, the ticks from which its rates hold, in order, and those rates.
DatedRates = Mapping[str, tuple[NDArray[np.int64], NDArray[np.float64]]]


class CurrencyParser(Parser):
    """Parses a currency, alone or beside an amount, to its letters.

    Args:
        rates: What a unit of each currency is worth while it has no dated rate.
        dated: Gives the dated rates as they stand now.
        minor_units: Whether amounts count each currency's minor unit.
    """

    type = pa.string()

    def __init__(
        self,
        rates: Mapping[str, float],
        dated: Callable[[], DatedRates] = dict,
        *,
        minor_units: bool = False,
    ) -> None:
        self._rates = {currency_letters(each): float(rate) for each, rate in rates.items()}
        self._rates[OWN_CURRENCY] = 1.0
        self._dated, self._minor_units = dated, minor_units

    def parse(self, value: Any) -> str | None:
        if type(value) is dict:  # Protobuf's Money names its own
            value = value.get("currency_code") or value.get("currencyCode") or value
        return super().parse(value)

    def rate(self, currency: str, time: Any) -> Any:
        """What a unit was worth at a time, or at each of an array's. It is NaN with no rate."""
        undated = self._rates.get(currency, np.nan)
        if (dated := self._dated().get(currency)) is None:
            return undated
        latest = dated[0].searchsorted(time, "right") - 1
        return np.where(latest >= 0, dated[1][latest], undated)

    def per_unit(self, currency: str) -> int:
        """What an amount is to be divided by, to count whole units."""
        return (self._minor_units and subunits(currency)) or 1

    def _parse(self, value: Any) -> str | None:
        if is_no_number(text := str(value).strip()):
            return None
        written = split_number(text)
        if len(letters := currency_letters((written and written.currency) or text)) > _LONGEST:
            raise InvalidValue("is too long for a currency.")
        return letters or text
