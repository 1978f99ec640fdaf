"""What the user's own numbers and categories say against their history, and a category's code."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from ....models.core import Rows
from ....streams.records import FeatureNames
from ...state import NO_CATEGORY, OF_A_CATEGORY, OF_A_NUMBER, Keys
from ..formatting import at_least, number, share
from ..spec import Block, FeatureSpec, Values

# With its hash bucket these tell a value from 16,383 of 16,384 others, even with no history.
_BITS = np.arange(4, 14, dtype=np.uint64)[:, None]
_PARTIES = {"src": "the payer's payments", "dst": "the payments to the payee"}


def blocks(measures: Rows, values: Keys, names: FeatureNames) -> list[Block]:
    """The columns of what some payments found in `Profiles`, and of their categories' keys."""
    codes = (np.where(each == NO_CATEGORY, np.nan, each >> _BITS & 1) for each in values.T)
    named = zip(map(code_columns, names.categories), codes, strict=True)
    return [Block(_columns(names), measures.T), *(Block(*each) for each in named)]


@cache
def code_columns(category: str) -> tuple[str, ...]:
    return tuple(f"own.{category}#bit{n}" for n in range(len(_BITS)))


@cache
def _columns(names: FeatureNames) -> list[str]:
    of_numbers = [f"own.{name}.{key}" for name in names.numbers for key in OF_A_NUMBER]
    return of_numbers + [f"own.{name}.{key}" for name in names.categories for key in OF_A_CATEGORY]


def specs(names: FeatureNames) -> Iterator[FeatureSpec]:
    """Declare the columns of `blocks`, but for the codes, which are part of the category itself."""
    for name in names.numbers:
        yield from (_against_usual(name, end, whose) for end, whose in _PARTIES.items())
    for name in names.categories:
        own = f"own.{name}"
        for end, whose in _PARTIES.items():
            description = f"the share of {whose} that have had this {name}"
            yield FeatureSpec.single(f"{own}.{end}_share", description, "share")
        yield _frequency(own, name)
        yield _frauds(own, name)
        yield _amount(own, name)


def _against_usual(name: str, end: str, whose: str) -> FeatureSpec:
    own, usual = f"own.{name}", f"own.{name}.{end}_usual"

    def phrase(values: Values) -> str:
        if values[usual] != values[usual]:
            return "there are none to compare with"
        return f"{number(values[own])}, against a mean of {number(values[usual])}"

    columns, description = (usual, f"{own}.{end}_deviations"), f"its {name} beside {whose}"
    return FeatureSpec(usual, description, "number", columns, phrase, (own,), compared=False)


def _frequency(own: str, name: str) -> FeatureSpec:
    column = f"{own}.frequency"

    def phrase(values: Values) -> str:
        return "under 1%" if 0 < values[column] < 0.005 else share(values[column])

    description = f"the share of all payments that have this {name}"
    return FeatureSpec(column, description, "share", (column,), phrase)


def _frauds(own: str, name: str) -> FeatureSpec:
    illicit, lift = f"{own}.illicit", f"{own}.lift"

    def phrase(values: Values) -> str:
        if not values[illicit] > 1e-5:
            return "none"
        lately = f"lately about {number(values[lift])} times its share"
        return f"{at_least(values[illicit])} so far, {lately}"

    description = f"illicit payments with this {name}"
    return FeatureSpec(illicit, description, "count", (illicit, lift), phrase, compared=False)


def _amount(own: str, name: str) -> FeatureSpec:
    column = f"{own}.amount"

    def phrase(values: Values) -> str:
        is_known = abs(values[column]) < 80
        return f"{number(np.exp(values[column]))} times as much" if is_known else "unknown"

    description = f"the amount beside what is usual for this {name}"
    return FeatureSpec(column, description, "number", (column,), phrase)
