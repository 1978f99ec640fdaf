"""Declares an aggregate as a feature, in words that follow from its definition."""

import math
from dataclasses import dataclass

from ....streams.records.times import TICKS, TimeAxis
from ...config.aggregate_definition import AggregateDefinition, EdgeField, field_names
from ...config.history import HistoryConfig
from .. import formatting
from ..spec import FeatureSpec, Unit

_Names = dict[EdgeField, str]

_PARTIES = {"src": "by this payer", "dst": "to this payee"}
_NOUNS = {"src": "payer", "dst": "payee", "amount": "amount"}
_ADJECTIVES = {"sum": "total", "mean": "mean", "max": "largest"}
_UNITS = {"d": "day", "h": "hour", "m": "minute", "s": "second", "ms": "millisecond"}


@dataclass(frozen=True, slots=True)
class AggregateSpec(FeatureSpec):
    """A feature whose reason begins with its value.

    Attributes:
        after_one: The words that follow the value 1.
        after_others: The words that follow any other value.
    """

    after_one: str = ""
    after_others: str = ""

    def statement(self, value: str) -> str | None:
        if value == formatting.number(math.nan):
            return None
        return f"{value} {self.after_one if value == '1' else self.after_others}"


def column_of(name: str) -> str:
    """An aggregate's column in a model's input, which is also the end of its reason code."""
    return f"aggregate.{name}"


def declare(name: str, definition: AggregateDefinition, config: HistoryConfig) -> FeatureSpec:
    """The feature whose reason reads like "11 distinct payers used this device in 24 hours"."""
    names, of, column = field_names(config.edge_features), definition.of, column_of(name)
    period = f"in {_period(definition.over, config.axis)}"
    scope = f"{_scope(definition.by, names)} {period}"

    def spec(description: str, unit: Unit, one: str, others: str) -> FeatureSpec:
        return AggregateSpec(
            column, description, unit, (column,), after_one=one, after_others=others
        )

    def count_of(noun: str, rest: str, relative: str = "") -> FeatureSpec:
        return spec(f"{noun}s {relative}{rest}", "count", f"{noun} {rest}", f"{noun}s {rest}")

    if of is None:
        return count_of("payment", scope)
    if definition.how == "distinct":
        noun = f"distinct {_NOUNS.get(of.kind, f'{names[of]} value')}"
        if of.kind == "src" and all(field.kind == "link" for field in definition.by):
            return count_of(noun, f"used {_these(definition.by, names)} {period}", "that ")
        return count_of(noun, f"among payments {scope}")
    description = f"the {_ADJECTIVES[definition.how]} {names[of]} of payments {scope}"
    unit = "money" if of.kind == "amount" else "number"
    return spec(description, unit, f"was {description}", f"was {description}")


def _scope(by: tuple[EdgeField, ...], names: _Names) -> str:
    """What a group's payments share, such as "by this payer with this device"."""
    parts = [words for kind, words in _PARTIES.items() if EdgeField(kind) in by]
    if others := tuple(field for field in by if field.kind not in _PARTIES):
        parts.append(f"with {_these(others, names)}")
    return " ".join(parts)


def _these(fields: tuple[EdgeField, ...], names: _Names) -> str:
    return "this " + " and ".join(names[field] for field in fields)


def _period(ticks: int, axis: TimeAxis) -> str:
    """A length of time, unrounded. One day is "24 hours", which nobody takes for a calendar day."""
    count, noun = ticks, "step" if axis.stepped else "microsecond"
    for unit, word in () if axis.stepped else _UNITS.items():
        if ticks % TICKS[unit] == 0 and (unit, ticks) != ("d", TICKS["d"]):
            count, noun = ticks // TICKS[unit], word
            break
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
