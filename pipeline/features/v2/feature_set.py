"""Feature set 2."""

from dataclasses import replace

import numpy as np

from ....models.core.snapshot import GraphSnapshot
from ....streams.windowing.spec import NEVER
from ...state.accounts import AccountState
from ...state.memory.component import GraphMemory
from ...state.memory.records import SIDES
from ...state.window_context import WindowContext
from .. import in_window, in_window_specs, own
from ..feature_set import FeatureSet, snapshot_of
from ..spec import Columns, FeatureSpec, by_name
from . import activity, chains, counterparties, links, payments, walks
from .counterparties import Counterparties
from .past_only import payment_blocks
from .phrases import Times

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
            *in_window_specs.of_nodes(_PAST_COUNT, _ILLICIT_SHARE, stepped=config.axis.stepped),
            *activity.specs(times),
            *counterparties.specs(times),
            *links.specs(link_names, times, of_nodes=True),
            *own.node_specs(config.node_features),
        ]

    def edge_specs(self) -> list[FeatureSpec]:
        names, times = self.config.edge_features, Times(self.config.axis)
        return [
            own.AMOUNT,
            *in_window_specs.of_edges(stepped=self.config.axis.stepped),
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
        """Those of each of the graph's pairs."""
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
