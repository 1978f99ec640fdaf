"""The config's `[[aggregates]]`, and the checked definitions that models and commits store."""

import base64
import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, NoReturn, Self, cast, get_args

from ...streams.ingest.serde import EDGE_FIELDS
from ...streams.records import DAY, FeatureNames, TimeAxis
from .locating import SettingError

# What an aggregate computes, in the form that models and commits store. A definition is written as
# its *key*, such as `distinct-src-by-link0-over-86400000000`. The key is all that is needed to
# compute the aggregate, so whatever stores it is independent of the config. It is also safe as a
# file's name, because it gives the user's columns by position. The window fingerprint fixes those
# positions. A condition is in URL-safe base64.

How = Literal["count", "sum", "mean", "max", "distinct"]

_LISTS = {"link": "links", "category": "categories", "number": "numbers"}
_FIELD = r"(?:src|dst|amount|(?:link|category|number)\d+)"
_KEY = re.compile(
    rf"({'|'.join(get_args(How))})(?:-({_FIELD}))?-by((?:-{_FIELD})+)-over-([1-9]\d*)"
    r"(?:-where-([\w-]+))?",
    re.A,
)
_LONGEST_KEY = 200  # which leaves room in a file's name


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
        where: The condition on which an edge counts, or "".
    """

    how: How
    of: EdgeField | None
    by: tuple[EdgeField, ...]
    over: int
    where: str = ""

    @property
    def fields(self) -> tuple[EdgeField, ...]:
        return (self.of, *self.by) if self.of else self.by

    @property
    def key(self) -> str:
        of = [self.of] if self.of else []
        condition = base64.urlsafe_b64encode(self.where.encode()).decode().rstrip("=")
        where = ["where", condition] if condition else []
        return "-".join(map(str, [self.how, *of, "by", *self.by, "over", self.over, *where]))

    @classmethod
    def parse(cls, key: str) -> Self | None:
        """The inverse of `key`, or None for a key that this release does not know."""
        if not (match := _KEY.fullmatch(key)):
            return None
        how, of, by, over, condition = match.groups("")
        where = base64.urlsafe_b64decode(condition + "==").decode()
        fields = tuple(map(EdgeField.parse, by.split("-")[1:]))
        return cls(cast(How, how), EdgeField.parse(of) if of else None, fields, int(over), where)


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


MAX_AGGREGATES = 32
MAX_BY_FIELDS = 8
MAX_DAYS, MAX_STEPS = 400, 100_000_000

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,62}")
# An aggregate's name has to stand beside these, and beside the user's own fields, in one row.
_RESERVED = (*EDGE_FIELDS, "features", "links", "score", "window", "late")


@dataclass(frozen=True, slots=True)
class AggregateSection:
    """One table of `[[aggregates]]`, as it is written."""

    name: str = ""
    """Letters, digits and underscores. It ends the reason code."""
    by: str | tuple[str, ...] = ()
    """What edges share: "src", "dst", a link, a category, or a list of them."""
    how: str = ""
    """One of "count", "sum", "mean", "max" and "distinct"."""
    of: str = ""
    """The "amount" or a feature; any field for "distinct"; none for "count"."""
    over: str | int = ""
    """How far back from each edge, which counts too: a duration, or steps."""
    where: str = ""
    """Which edges count, in the rules' SQL, such as "status = 'declined'"."""


def example(axis: TimeAxis) -> AggregateSection:
    """An aggregate that is valid on any stream of edges with this kind of time."""
    if axis.stepped:
        return AggregateSection(name="payees_7_steps", by="src", how="distinct", of="dst", over=7)
    return AggregateSection(name="payees_1d", by="src", how="distinct", of="dst", over="1d")


def define(
    aggregates: Sequence[AggregateSection], features: FeatureNames, axis: TimeAxis, task: str
) -> dict[str, AggregateDefinition]:
    """Each aggregate's definition, by name.

    Raises:
        SettingError: With the place of the first mistake, and its remedy.
    """
    defined: dict[str, AggregateDefinition] = {}
    for position, aggregate in enumerate(aggregates):
        checker = _Checker(aggregate, position, features)
        if task != "edge":
            checker.refuse(
                "",
                f'aggregates describe edges, and stream.task is "{task}". Remove it, or give the '
                "accounts a feature of their own in [nodes]",
            )
        if position == MAX_AGGREGATES:
            checker.refuse("", f"a stream may have {MAX_AGGREGATES} aggregates. Remove some")
        name, by, how = checker.name(taken=defined), checker.by(), checker.how()
        definition = AggregateDefinition(
            how, checker.of(how), by, checker.over(axis), aggregate.where.strip()
        )
        if (excess := len(definition.key) - _LONGEST_KEY) > 0:
            checker.refuse(
                "where", f"where is too long. Shorten it by {-(-3 * excess // 4)} characters"
            )
        for earlier, other in defined.items():
            if other == definition:
                checker.refuse("", f"it computes the same as {earlier!r}. Remove one")
        defined[name] = definition
    return defined


class _Checker:
    """Parses one aggregate. Each method returns the key of that name, or refuses it."""

    def __init__(self, aggregate: AggregateSection, position: int, features: FeatureNames) -> None:
        self._aggregate, self._position = aggregate, position
        self._fields: dict[str, EdgeField] = {}
        for field, name in field_names(features).items():
            self._fields.setdefault(name, field)

    def refuse(self, key: str, problem: str) -> NoReturn:
        """Raise the error for one key or, with an empty `key`, for the whole aggregate."""
        path = ("aggregates", self._position, key) if key else ("aggregates", self._position)
        name = self._aggregate.name
        raise SettingError(
            path, f"aggregate {repr(name) if name else self._position + 1}: {problem}."
        )

    def name(self, taken: Collection[str]) -> str:
        name = self._aggregate.name
        if not _NAME.fullmatch(name):
            self.refuse(
                "name",
                "it needs a name of at most 63 letters, digits and underscores that begins with a "
                'letter, such as name = "payments_1h"',
            )
        # Letter case means nothing in SQL.
        if name.lower() in map(str.lower, taken):
            self.refuse("name", "an earlier aggregate has that name. Rename one")
        if name.lower() in map(str.lower, [*_RESERVED, *self._fields]):
            self.refuse("name", "an edge or its score has a field of that name. Choose another")
        return name

    def by(self) -> tuple[EdgeField, ...]:
        by = self._aggregate.by
        names = [by] if isinstance(by, str) else list(by) or [""]
        choices = [name for name, field in self._fields.items() if not field.is_number]
        for name in names:
            self._require("by", name, choices, "edges.links or edges.categories")
        if len(set(names)) < len(names) or len(names) > MAX_BY_FIELDS:
            self.refuse("by", f"by may list {MAX_BY_FIELDS} fields, each once. Shorten it")
        return tuple(sorted(self._fields[name] for name in names))

    def how(self) -> How:
        self._require("how", self._aggregate.how, get_args(How))
        return cast(How, self._aggregate.how)

    def of(self, how: How) -> EdgeField | None:
        of = self._aggregate.of
        if how == "count":
            if of:
                self.refuse("of", 'a count has no of. Remove it, or set how = "distinct"')
            return None
        if how == "distinct":
            lists = "edges.links, edges.categories or edges.features"
            self._require("of", of, self._fields, lists)
            return self._fields[of]
        if of in self._fields and not self._fields[of].is_number:
            self.refuse(
                "of",
                f'{of!r} is not a number, so it has no {how}. Set of = "amount" or one of '
                'edges.features, or how = "distinct"',
            )
        numbers = [name for name, field in self._fields.items() if field.is_number]
        self._require("of", of, numbers, "edges.features")
        return self._fields[of]

    def over(self, axis: TimeAxis) -> int:
        over = self._aggregate.over
        try:
            ticks = axis.span(over)
        except (ValueError, OverflowError):
            ticks = 0
        if not 0 < ticks <= (MAX_STEPS if axis.stepped else MAX_DAYS * DAY):
            wanted = f'a duration above 0 and up to "{MAX_DAYS}d", such as "30m" or "7d"'
            if axis.stepped:
                wanted = f"a whole number of steps, from 1 to {MAX_STEPS:,}"
            self.refuse("over", f"{_stated('over', over)}. Give it {wanted}")
        return ticks

    def _require(self, key: str, value: str, choices: Collection[str], lists: str = "") -> None:
        """Refuse a value that is none of `choices`. The user can add to those through `lists`."""
        if value in choices:
            return
        likeliest = difflib.get_close_matches(value, choices, n=1)
        shown = list(dict.fromkeys([*likeliest, *choices]))
        listed = ", ".join(f'"{each}"' for each in shown[:12]) + ("…" if shown[12:] else "")
        remedy = f". Any other field has to be in {lists}" if lists else ""
        self.refuse(key, f"{_stated(key, value)}. The choices are: {listed}{remedy}")


def _stated(key: str, value: str | int) -> str:
    return f"{key} is missing" if value == "" else f"{key} cannot be {value!r}"
