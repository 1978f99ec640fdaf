"""The past-only part of feature set 2: all that a payment can be told as it arrives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....models.core.snapshot import GraphSnapshot, Rows
from ....streams.records.columns import FeatureNames
from ....streams.windowing.spec import NEVER
from ...state.memory.component import GraphMemory
from ...state.memory.timeline import Measures
from ...state.window_context import WindowContext
from .. import own
from ..feature_set import FeatureSet, stack_blocks
from ..in_window_specs import NEAREST_WORDS, SELF_TRANSFER
from ..own import OwnFields
from ..spec import Block, Columns, FeatureSpec, Values, by_name
from . import activity, chains, counterparties, links, payments, walks
from .phrases import Times


class PastOnlyFeatures(FeatureSet):
    """The input of an arrival model.

    An edge's values depend only on the edges before it, in the order of (time, id), and on labels
    with an earlier `known_at`. They are the same in a window of any length, or with no window.

    An account is described anew for each of its payments. So edge `e` has two nodes of its own:
    its payer is node `2e`, and its payee is node `2e + 1`.
    """

    id = "v2-arrival"
    state = (GraphMemory,)
    scored_in_parts = False  # a part would not see the payments of the parts before it

    def node_specs(self) -> list[FeatureSpec]:
        times = Times(self.config.axis)
        return [*activity.specs(times), *counterparties.specs(times, at_close=False)]

    def edge_specs(self) -> list[FeatureSpec]:
        names, times = self.config.edge_features, Times(self.config.axis)
        return [
            own.AMOUNT,
            SELF_TRANSFER,
            FeatureSpec(
                "time_of_day", "the time of day", "number", ("hour",), _hour, compared=False
            ),
            *(_gap(name, times) for name in NEAREST_WORDS),
            *payments.specs(times),
            *chains.specs(times, has_categories=bool(names.categories)),
            *walks.specs(times),
            *links.specs(names.links, times, of_nodes=False, at_close=False),
            *own.edge_specs(names),
        ]

    def node_columns(self, context: WindowContext) -> Columns:
        return by_name(*self._node_blocks(*self._read(context)))

    def edge_columns(self, context: WindowContext) -> Columns:
        return by_name(*self._edge_blocks(*self._read(context)))

    def compute(self, context: WindowContext) -> GraphSnapshot:
        edges, measures = self._read(context)
        return GraphSnapshot(
            x=stack_blocks([each.values for each in self._node_blocks(edges, measures)]),
            edge_index=np.arange(2 * len(edges.time)).reshape(-1, 2).T,
            edge_attr=stack_blocks([each.values for each in self._edge_blocks(edges, measures)]),
        )

    def rows(self, edges: OwnFields, measures: Measures, aggregates: Sequence[Any]) -> Rows:
        """The rows of `compute`'s snapshot, given what each edge found, and then any aggregates."""
        nodes = np.concatenate([each.values for each in self._node_blocks(edges, measures)])
        own = [each.values for each in self._edge_blocks(edges, measures)]
        added = [each[None] for each in aggregates]
        return stack_blocks([nodes[:, ::2], nodes[:, 1::2], *own, *added])

    def _read(self, context: WindowContext) -> tuple[OwnFields, Measures]:
        measures = context.view(GraphMemory).at_arrival()
        return OwnFields.of(context, self.config.edge_features), measures

    def _node_blocks(self, edges: OwnFields, measures: Measures) -> list[Block]:
        ends = measures.ends.reshape(-1)
        return [
            activity.block(ends, edges.time.repeat(2), self.config.axis),
            Block(["new"], ends["first"][None] == NEVER),
            counterparties.at_arrival(measures.fans),
        ]

    def _edge_blocks(self, edges: OwnFields, measures: Measures) -> list[Block]:
        day = self.config.axis.day
        return [
            *payment_blocks(edges, measures, self.config.edge_features),
            walks.block(measures.walks),
            Block(["hour"], edges.time[None] % day * (24 / day)),
        ]


def payment_blocks(edges: OwnFields, measures: Measures, names: FeatureNames) -> list[Block]:
    """The columns that a window's model and an arrival model share."""
    return [
        *edges.blocks(names),
        payments.block(measures.payments, edges.amount),
        chains.block(measures.payments, has_categories=bool(names.categories)),
        links.at_arrival(measures.links, names.links),
        Block(["self_transfer"], edges.to_self[None]),
    ]


def _gap(name: str, times: Times) -> FeatureSpec:
    column = f"since_{name}"

    def phrase(values: Values) -> str:
        if values[column] < 0:
            return f"one is dated {times.elapsed(-values[column])} later"
        return times.elapsed(values[column])

    description = f"time since the last payment {NEAREST_WORDS[name]}"
    return FeatureSpec(f"gaps_{name}", description, "duration", (column,), phrase)


def _hour(values: Values) -> str:
    if not 0 <= values["hour"] <= 24:
        return "unknown"
    hour, minute = divmod(int(values["hour"] * 60 + 1e-3), 60)
    return f"{hour:02}:{minute:02} UTC"
