"""The declaration of a feature: its columns, its description, and how to say it to an analyst."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from . import formatting

# Computed columns by name, each with a value for every node or every edge. NaN is a missing one.
Columns = dict[str, NDArray[Any]]
# One node's or one edge's value of some columns.
Values = Mapping[str, float]
Phrase = Callable[[Values], str]
Unit = Literal["count", "money", "share", "duration", "number", "flag", "category"]

_FORMATS: dict[Unit, Callable[[float], str]] = {
    "count": formatting.count,
    "money": formatting.money,
    "share": formatting.share,
    "number": formatting.number,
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
