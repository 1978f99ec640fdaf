"""What an aggregate computes, in the form that models and commits store.

A definition is written as its *key*, such as `distinct-src-by-link0-over-86400000000`. The key is
all that is needed to compute the aggregate, so whatever stores it is independent of the config.
It is also safe as a file's name, because it gives the user's columns by position. The window
fingerprint fixes those positions.
"""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple, Self, cast, get_args

from ...streams.records.columns import FeatureNames

How = Literal["count", "sum", "mean", "max", "distinct"]

_LISTS = {"link": "links", "category": "categories", "number": "numbers"}
_FIELD = r"(?:src|dst|amount|(?:link|category|number)\d+)"
_KEY = re.compile(
    rf"({'|'.join(get_args(How))})(?:-({_FIELD}))?-by((?:-{_FIELD})+)-over-([1-9]\d*)", re.A
)


class EdgeField(NamedTuple):
    """A field of an edge.

    Attributes:
        kind: "src", "dst", "amount", "link", "category" or "number".
        position: For the last three, its place in `edges.links`, `edges.categories` or
            `edges.features`.
    """

    kind: str
    position: int | None = None

    def __str__(self) -> str:
        return self.kind if self.position is None else f"{self.kind}{self.position}"

    @classmethod
    def parse(cls, text: str) -> Self:
        kind = text.rstrip("0123456789")
        return cls(kind, None if kind == text else int(text.removeprefix(kind)))

    @property
    def column(self) -> str:
        """The column of a table of edges that holds the field, or the list that it is in."""
        return _LISTS.get(self.kind, self.kind)

    @property
    def is_number(self) -> bool:
        return self.kind in ("amount", "number")


def field_names(features: FeatureNames) -> dict[EdgeField, str]:
    """Each field that a stream's aggregates can read, and the name by which the user knows it."""
    named = {EdgeField(name): name for name in ("src", "dst", "amount")}
    lists = {"link": features.links, "category": features.categories, "number": features.numbers}
    for kind, names in lists.items():
        named |= {EdgeField(kind, n): name for n, name in enumerate(names)}
    return named


class AggregateDefinition(NamedTuple):
    """An aggregate without its name. Two with the same definition share their state.

    Attributes:
        how: The function.
        of: The field that it is applied to. A count has none.
        by: The fields whose values make a group, sorted.
        over: The length of time, in ticks.
    """

    how: How
    of: EdgeField | None
    by: tuple[EdgeField, ...]
    over: int

    @property
    def fields(self) -> tuple[EdgeField, ...]:
        return (self.of, *self.by) if self.of else self.by

    @property
    def key(self) -> str:
        of = [self.of] if self.of else []
        return "-".join(map(str, [self.how, *of, "by", *self.by, "over", self.over]))

    @classmethod
    def parse(cls, key: str) -> Self | None:
        """The inverse of `key`, or None for a key that this release does not know."""
        if not (match := _KEY.fullmatch(key)):
            return None
        how, of, by, over = match.groups()
        fields = tuple(map(EdgeField.parse, by.split("-")[1:]))
        return cls(cast(How, how), EdgeField.parse(of) if of else None, fields, int(over))


def feature_set_id(base: str, aggregates: Mapping[str, AggregateDefinition]) -> str:
    """The id of a feature set with aggregates, such as `v1+payments_1h=count-by-src-over-3600`."""
    return "+".join([base, *(f"{name}={each.key}" for name, each in aggregates.items())])


def split_feature_set_id(id: str) -> tuple[str, dict[str, AggregateDefinition]]:
    """The inverse of `feature_set_id`. An id that it did not write is returned whole."""
    base, *parts = id.split("+")
    aggregates = {}
    for name, _, key in (part.partition("=") for part in parts):
        if not (definition := AggregateDefinition.parse(key)):
            return id, {}
        aggregates[name] = definition
    return base, aggregates
