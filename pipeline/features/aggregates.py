"""Users' aggregates as features, which can be added to any feature set."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...models.core import GraphSnapshot
from ...streams.records import TICKS, TimeAxis
from ..config import AggregateDefinition, EdgeField, HistoryConfig, feature_set_id, field_names
from ..state import WindowContext
from ..state.aggregates import component_for
from . import formatting
from .feature_set import FeatureSet
from .spec import Columns, FeatureSpec, Unit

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
    period += f" where {definition.where}" * bool(definition.where)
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


def aggregate_values(
    context: WindowContext, aggregates: Mapping[str, AggregateDefinition]
) -> Columns:
    """Each aggregate's float64 value for each edge, by the aggregate's name."""
    return {name: context.view(component_for(each)).values for name, each in aggregates.items()}


class WithAggregates(FeatureSet):
    """The `base` set as it is, with one more edge column for each aggregate.

    Its `id` holds the aggregates' names and definitions. So a model that stores the id goes on
    being scored with them, whatever becomes of the config's aggregates.

    Args:
        base: A set for the edge task.
        aggregates: The definitions by name, in the order of their columns.
    """

    def __init__(self, base: FeatureSet, aggregates: Mapping[str, AggregateDefinition]) -> None:
        super().__init__(base.config, base.task)
        self.base, self.aggregates = base, aggregates
        self.id = feature_set_id(base.id, aggregates)
        self.state = (*base.state, *map(component_for, aggregates.values()))
        self.scored_in_parts = base.scored_in_parts

    def node_specs(self) -> list[FeatureSpec]:
        return self.base.node_specs()

    def edge_specs(self) -> list[FeatureSpec]:
        added = [declare(name, each, self.config) for name, each in self.aggregates.items()]
        return [*self.base.edge_specs(), *added]

    def node_columns(self, context: WindowContext) -> Columns:
        return self.base.node_columns(context)

    def edge_columns(self, context: WindowContext) -> Columns:
        values = aggregate_values(context, self.aggregates)
        added = {column_of(name): each for name, each in values.items()}
        return self.base.edge_columns(context) | added

    def compute(self, context: WindowContext) -> GraphSnapshot:
        values = aggregate_values(context, self.aggregates)
        snapshot, added = self.base.compute(context), [each[:, None] for each in values.values()]
        edge_attr = np.concatenate([snapshot.edge_attr, *added], axis=1, dtype=np.float32)
        return replace(snapshot, edge_attr=edge_attr)

    @cached_property
    def column_names(self) -> dict[str, list[str]]:
        names = self.base.column_names
        return names | {"edges": [*names["edges"], *map(column_of, self.aggregates)]}
