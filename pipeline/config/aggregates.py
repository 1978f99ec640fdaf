"""The `[[aggregates]]` of the config file, and the checks that turn them into definitions."""

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NoReturn, cast, get_args

from ...streams.records.columns import FeatureNames
from ...streams.records.times import DAY, TimeAxis
from ...streams.serde.mapping import EDGE_FIELDS
from .aggregate_definition import AggregateDefinition, EdgeField, How, field_names
from .locating import SettingError

MAX_AGGREGATES = 32
MAX_BY_FIELDS = 8
MAX_DAYS, MAX_STEPS = 400, 100_000_000

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,62}")
# An aggregate's name has to stand beside these, and beside the user's own fields, in one row.
_RESERVED = (*EDGE_FIELDS, "features", "links", "score", "window", "late")


@dataclass(frozen=True, slots=True)
class Aggregate:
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


def example(axis: TimeAxis) -> Aggregate:
    """An aggregate that is valid on any stream of edges with this kind of time."""
    if axis.stepped:
        return Aggregate(name="payees_7_steps", by="src", how="distinct", of="dst", over=7)
    return Aggregate(name="payees_1d", by="src", how="distinct", of="dst", over="1d")


def define(
    aggregates: Sequence[Aggregate], features: FeatureNames, axis: TimeAxis, task: str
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
        definition = AggregateDefinition(how, checker.of(how), by, checker.over(axis))
        for earlier, other in defined.items():
            if other == definition:
                checker.refuse("", f"it computes the same as {earlier!r}. Remove one")
        defined[name] = definition
    return defined


class _Checker:
    """Parses one aggregate. Each method returns the key of that name, or refuses it."""

    def __init__(self, aggregate: Aggregate, position: int, features: FeatureNames) -> None:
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
