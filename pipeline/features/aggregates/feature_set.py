"""A feature set that adds users' aggregates to another."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from ....models.core.snapshot import GraphSnapshot
from ...config.aggregate_definition import AggregateDefinition, feature_set_id
from ...state.aggregates.component import component_for
from ...state.window_context import WindowContext
from ..feature_set import FeatureSet
from ..spec import Columns, FeatureSpec
from .specs import column_of, declare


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
