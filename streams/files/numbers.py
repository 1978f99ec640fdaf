"""Parses numbers as people write them: 1,234.50 and 1.234,50 €, ($12) and 12-."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..records.limits import MAX_MAGNITUDE
from .mapping import DecimalMark
from .table_reader import Cells, TableReader, matches, normalised

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|[A-Z]{3}|(?:kr|Kč|zł|Ft|Fr|Rs|Rp|R)\.?)"
_NUMBER = (
    rf"^(?P<before>[-+( ]*{_CURRENCY}?[-+( ]*)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*[\d.,])?)(?P<exponent>(?:[eE][-+]?\d{1,3})?)"
    rf"(?P<after>[-) ]*{_CURRENCY}?[-) ]*)$"
)
_SIGNS = r"\+?\||-\||\|-|\(\|\)"  # around the digits, for which the bar stands
# With each decimal mark, the rest are for thousands, or for India's lakhs.
_DIGITS = {
    mark: rf"(?:\d*|[1-9]\d{{0,2}}(?:[{other}' ]\d{{2,3}})*[{other}' ]\d{{3}})(?:[{mark}]\d*)?"
    for mark, other in (".,", ",.")
}
_NOTHING = r"(?i)-|na|nan|null|none|n/a"
_SETTING = "edges.file.decimal (init --decimal)"


class NumberParser:
    """Parses one column of numbers.

    Args:
        reader: The file, which is scanned if the decimal mark has to be found.
        name: The column.
        mark: The decimal mark, or "auto".
    """

    def __init__(self, reader: TableReader, name: str, mark: DecimalMark = "auto") -> None:
        self._reader, self.name, self._set_mark = reader, name, mark

    def read(self, cells: Cells) -> NDArray[np.float64]:
        """Parse some of the column's cells, with NaN for a missing number."""
        cells = cells.where(~matches(cells.text, _NOTHING))
        signs, digits, exponent = _split(cells)
        cells.require(matches(signs, _SIGNS), "is not a number. Correct it, or leave it empty.")
        marked = matches(digits, r".*[.,].*")
        mark = "." if cells.typed or not marked.any() else self.mark
        if mark is None:
            cells.require(
                _fits(digits).any(axis=0), "is not a number. Correct it, or leave it empty."
            )
            raise cells.error_at(
                int(marked.argmax()),
                f'could have a decimal mark or a thousands mark. Set {_SETTING} to "." or ",".',
            )
        cells.require(
            matches(digits, _DIGITS[mark]),
            f"is not a number with the decimal mark {mark!r}. Correct it, or set {_SETTING}.",
        )
        digits = pc.replace_substring(_without(digits, rf"[^\d{mark}]"), ",", ".")
        sizes = _joined(digits, exponent).cast(pa.float64()).to_numpy(zero_copy_only=False)
        cells.require(sizes <= MAX_MAGNITUDE, f"is beyond ±{MAX_MAGNITUDE:g}. Correct it.")
        return np.where(matches(signs, r"\+?\|"), sizes, 0 - sizes)

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark: the one that is set, or that of the first unambiguous cell, or None."""
        if self._set_mark != "auto":
            return self._set_mark
        for part in self._reader.read(self.name):
            point, comma = _fits(_split(part[self.name])[1])
            if len(decisive := np.flatnonzero(point != comma)):
                return "." if point[decisive[0]] else ","
        return None


def are_numbers(cells: Cells) -> NDArray[np.bool_]:
    """Which cells are missing, or are numbers under either decimal mark."""
    signs, digits, _ = _split(cells)
    numbers = matches(signs, _SIGNS) & _fits(digits).any(axis=0)
    return numbers | ~cells.present | matches(cells.text, _NOTHING)


def _split(cells: Cells) -> tuple[Any, Any, Any]:
    """Each cell's signs, digits and exponent, all null if it is nothing like a number."""
    text = pc.replace_substring(normalised(cells.text), "−", "-")
    text = pc.replace_substring(text, "\N{RIGHT SINGLE QUOTATION MARK}", "'")
    before, digits, exponent, after = pc.extract_regex(text, _NUMBER).flatten()
    return _without(_joined(before, "|", after), r"[^-+()|]"), digits, exponent


def _fits(digits: Any) -> NDArray[np.bool_]:
    """Whether each cell can be read with a decimal point, and with a comma. Shape [2, cells]."""
    return np.stack([matches(digits, pattern) for pattern in _DIGITS.values()])


def _without(text: Any, pattern: str) -> Any:
    return pc.replace_substring_regex(text, pattern, "")


def _joined(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, "")
