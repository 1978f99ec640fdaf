"""The declaration of a feature: its columns, its description, and how to say it to an analyst."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

_UNITS_S = (("day", 86_400), ("hour", 3_600), ("minute", 60))


def number(value: float) -> str:
    """Three significant digits, or a whole number where that has more."""
    if math.isnan(value):
        return "unknown"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e15 else f"{value:.3g}"


def count(value: float) -> str:
    """A count, or a mean of counts."""
    if 1e-5 < value < 0.05:
        return "under 0.1"
    return number(round(value, 1 if value < 10 else 0) + 0.0)


def at_least(faded: float) -> str:
    """A count that has faded with age, as the least whole number that it can have come from."""
    return f"at least {number(math.ceil(faded - 1e-3) or 1)}" if faded > 1e-5 else "none"


def of_which(total: str, illicit: str, licit: str) -> str:
    """A count of payments, with those that are known to be fraud and those known not to be."""
    known = {"confirmed as fraud": illicit, "cleared": licit}
    parts = [f"{some} {as_what}" for as_what, some in known.items() if some not in ("0", "none")]
    return f"{total}, of which {' and '.join(parts)}" if parts else total


def counted(value: float, noun: str) -> str:
    """A count with its noun: "1 account", "2 accounts"."""
    return f"{(text := count(value))} {noun}{'' if text == '1' else 's'}"


def money(value: float) -> str:
    """An amount, with cents unless it is very large or very small."""
    return f"{value:,.2f}" if 0.01 <= abs(value) < 1e5 else number(value)


def share(value: float) -> str:
    """A share of 1, as a percentage."""
    return "unknown" if math.isnan(value) else f"{value:.0%}"


def probability(value: float) -> str:
    """A score, with enough digits to tell apart those next to 0 or to 1."""
    return f"{value:.3f}" if 0.002 < value < 0.998 else f"{value:.5f}"


def moment(time: datetime | str | int) -> str:
    """A time in UTC to the second, or a step."""
    return f"step {time}" if isinstance(time, int) else str(time)[:19].replace("T", " ")


def duration(value: float, *, stepped: bool) -> str:
    """Seconds in their largest whole unit, or steps. A missing duration is "never"."""
    if math.isnan(value):
        return "never"
    if stepped:
        return counted(value, "step")
    for unit, seconds in _UNITS_S:
        if value >= seconds:
            return counted(value / seconds, unit)
    return counted(value, "second")


# Computed columns by name, each with a value for every node or every edge. NaN is a missing one.
Columns = dict[str, NDArray[Any]]
# One node's or one edge's value of some columns.
Values = Mapping[str, float]
Phrase = Callable[[Values], str]
Unit = Literal["count", "money", "share", "duration", "number", "flag", "category"]

_FORMATS: dict[Unit, Callable[[float], str]] = {
    "count": count,
    "money": money,
    "share": share,
    "number": number,
    "flag": lambda value: "yes" if value else "no",
}


class Block(NamedTuple):
    """Some columns as one matrix [columns, rows].

    A single payment's features cost what their calls to NumPy cost. So those that an arrival model
    reads come in a few blocks, each from one kernel.
    """

    names: Sequence[str]
    values: NDArray[Any]


def by_name(*blocks: Block) -> Columns:
    """The columns of some blocks, in their order."""
    return {name: each for block in blocks for name, each in zip(*block, strict=True)}


@dataclass(frozen=True, slots=True)
class FeatureSpec:
    """One fact about an account or a payment, and the model's input columns that carry it.

    Several columns may carry one fact, such as a count at three half-lives. A model relies on them
    together, so reasons name them together, and `explain` takes them away together.

    Attributes:
        name: The last part of the feature's reason code, as in `src.out_amount`. Users' programs
            match on it, so it never changes.
        description: What an analyst calls the feature. In a node's feature, `{account}` stands for
            "the payer", "the payee" or "the account".
        unit: The kind of value.
        columns: The columns that carry the feature. Each column belongs to one feature.
        phrase: Puts the columns' values into words. Without it, the first column is formatted by
            `unit`, which then cannot be a duration or a category.
        also_reads: Other features' columns that `phrase` needs.
        category: For one of an edge's own categories, its position in the edge's `categories`.
            The text is then quoted instead of phrased.
        compared: Whether a reason gives the typical value too. That of a pattern says nothing.
    """

    name: str
    description: str
    unit: Unit
    columns: tuple[str, ...]
    phrase: Phrase | None = None
    also_reads: tuple[str, ...] = ()
    category: int | None = None
    compared: bool = True

    @classmethod
    def single(cls, name: str, description: str, unit: Unit) -> "FeatureSpec":
        """A feature that is one column, of the same name."""
        return cls(name, description, unit, (name,))

    def format(self, values: Values) -> str:
        """The feature's value in words, such as "2, from 2 accounts"."""
        if self.phrase:
            return self.phrase(values)
        return _FORMATS[self.unit](values[self.columns[0]])

    def statement(self, value: str) -> str | None:
        """A reason's text for a formatted value, if not the description followed by that value."""
        return None
