"""Feature set 2, and its past-only part: all that a payment can be told as it arrives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ....models.core import GraphSnapshot, Rows
from ....streams.records import FeatureNames
from ....streams.windowing import NEVER
from ...state import AccountState, EdgeBatch, WindowContext
from ...state.memory import SIDES, GraphMemory, Measures
from .. import in_window, own
from ..feature_set import FeatureSet, snapshot_of, stack_blocks
from ..in_window import NEAREST_WORDS, SELF_TRANSFER
from ..own import OwnFields
from ..spec import Block, Columns, FeatureSpec, Values, by_name
from . import activity, chains, counterparties, links, payments, walks
from .activity import Times
from .counterparties import Counterparties


class LiveInputs(NamedTuple):
    """What some edges have found as they arrived.

    Attributes:
        profiles: What `Profiles` measured, if history has that.
        suspicion: What a `Suspicion` gave, if there is one.
        aggregates: The values of each of the model's.
    """

    batch: EdgeBatch
    measures: Measures
    profiles: Rows | None
    suspicion: Rows | None
    aggregates: Sequence[Any]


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
        return by_name(*self._edge_blocks(*self._read(context)), *self._more_blocks(context))

    def compute(self, context: WindowContext) -> GraphSnapshot:
        edges, measures = self._read(context)
        own = [*self._edge_blocks(edges, measures), *self._more_blocks(context)]
        return GraphSnapshot(
            x=stack_blocks([each.values for each in self._node_blocks(edges, measures)]),
            edge_index=np.arange(2 * len(edges.time)).reshape(-1, 2).T,
            edge_attr=stack_blocks([each.values for each in own]),
        )

    def rows(self, inputs: LiveInputs) -> Rows:
        """The rows of `compute`'s snapshot, and then any aggregates."""
        batch, measures = inputs.batch, inputs.measures
        to_self = batch.src == batch.dst
        edges = OwnFields(batch.time, batch.amount, batch.numbers, batch.buckets, to_self)
        nodes = np.concatenate([each.values for each in self._node_blocks(edges, measures)])
        own = (*self._edge_blocks(edges, measures), *self._more_live_blocks(inputs))
        added = [each[None] for each in inputs.aggregates]
        return stack_blocks([nodes[:, ::2], nodes[:, 1::2], *(each.values for each in own), *added])

    def _more_blocks(self, context: WindowContext) -> list[Block]:
        """The edge columns that a later set adds."""
        return []

    def _more_live_blocks(self, inputs: LiveInputs) -> list[Block]:
        """The same, for `rows`."""
        return []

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


# The columns of an account's past that are averaged over its neighbours in the window.
_PAST_COUNT, _ILLICIT_SHARE = "count.30d", "illicit_share.365d"


class FeatureSetV2(FeatureSet):
    """The graph memory around each account and between each edge's ends, over fixed durations.

    A window's model reads the memory twice. What each payment found *at arrival* depends only on
    the payments and labels before it. What the memory holds *at close* includes the whole window,
    so that the first payment of a fan is seen with those that follow it.
    """

    id = "v2"
    state = (AccountState, GraphMemory)

    def node_specs(self) -> list[FeatureSpec]:
        config, times = self.config, Times(self.config.axis)
        link_names = config.edge_features.links if self.task == "node" else ()
        return [
            *in_window.of_nodes(_PAST_COUNT, _ILLICIT_SHARE, stepped=config.axis.stepped),
            *activity.specs(times),
            *counterparties.specs(times),
            *links.specs(link_names, times, of_nodes=True),
            *own.node_specs(config.node_features),
        ]

    def edge_specs(self) -> list[FeatureSpec]:
        names, times = self.config.edge_features, Times(self.config.axis)
        return [
            own.AMOUNT,
            *in_window.of_edges(stepped=self.config.axis.stepped),
            *payments.specs(times),
            *chains.specs(times, has_categories=bool(names.categories)),
            *walks.specs(times),
            *links.specs(names.links, times, of_nodes=False),
            *own.edge_specs(names),
        ]

    def node_columns(self, context: WindowContext) -> Columns:
        return self._node_columns(context, self._counterparties(context))

    def edge_columns(self, context: WindowContext) -> Columns:
        return self._edge_columns(context, self._walks(context))

    def compute(self, context: WindowContext) -> GraphSnapshot:
        known = self._counterparties(context)
        nodes = self._node_columns(context, known)
        if self.task == "node":
            snapshot = snapshot_of(context, nodes, {})
        else:
            between = self._walks(context)
            edges, powers = self._edge_columns(context, between), walks.powers(between)
            del between  # before the columns are copied, which is a window's peak of memory
            snapshot = snapshot_of(context, nodes, edges)
            snapshot = replace(snapshot, walks=powers[context.graph.pair])
        return replace(snapshot, context_slot=known.context_slot, context_attr=known.context_attr)

    def _end(self, context: WindowContext) -> int:
        return self.config.spec.start(context.window.index + 1)

    def _counterparties(self, context: WindowContext) -> Counterparties:
        view, nodes = context.view(GraphMemory), len(context.graph.keys)
        lists = view.at_close.memory.counterparties
        return counterparties.describe(
            lists, view.account_labels, nodes, self._end(context), view.day
        )

    def _walks(self, context: WindowContext) -> walks.Walks:
        """The walks between each of the graph's pairs."""
        return context.view(GraphMemory).walks_at(self._end(context))

    def _node_columns(self, context: WindowContext, known: Counterparties) -> Columns:
        view, graph, axis = context.view(GraphMemory), context.graph, self.config.axis
        start, end = self.config.spec.start(context.window.index), self._end(context)
        before = view.before.activity[: len(graph.keys)]
        at_close = activity.decayed(view.at_close.memory.activity[: len(graph.keys)], end, axis)
        last: Columns = dict(zip(SIDES, before["last"].T, strict=True))
        found = {
            **in_window.degrees(graph),
            **in_window.idle_times(last, start, axis.second),
            **by_name(activity.block(at_close, np.full(len(at_close), end), axis)),
            "new": before["first"] == NEVER,
            "known_illicit": context.accounts["label"] == 1,
            "known_licit": context.accounts["label"] == 0,
        }
        averaged = ["new", "known_illicit"]
        for measure in ("degree", "amount", _PAST_COUNT, _ILLICIT_SHARE):
            averaged += [f"{side}_{measure}" for side in SIDES]
        found |= in_window.neighbour_means(graph, {name: found[name] for name in averaged})
        if self.task == "node":
            of_edges = by_name(links.at_arrival(view.at_close.measures.links, self._links))
            found |= links.by_payer(of_edges | self._links_at_close(context), graph)
        return found | known.columns | own.node_columns(context, self.config.node_features)

    def _edge_columns(self, context: WindowContext, between: walks.Walks) -> Columns:
        graph, start = context.graph, self.config.spec.start(context.window.index)
        names, measures = self.config.edge_features, context.view(GraphMemory).at_close.measures
        # Only the gaps to later edges are kept: those that the memory measured replace the rest.
        nothing_earlier: Columns = dict.fromkeys(in_window.NEAREST, np.full(len(graph.src), NEVER))
        return {
            **in_window.timing(graph, start, self.config, nothing_earlier),
            **by_name(*payment_blocks(own.OwnFields.of(context, names), measures, names)),
            **in_window.amounts(graph),
            **in_window.repeats(graph),
            **by_name(walks.block(between, graph.pair)),
            **self._links_at_close(context),
        }

    def _links_at_close(self, context: WindowContext) -> Columns:
        return links.at_close(context.view(GraphMemory).links_at(self._end(context)), self._links)

    @property
    def _links(self) -> tuple[str, ...]:
        return self.config.edge_features.links
