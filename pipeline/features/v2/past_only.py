"""The past-only part of feature set 2: all that a payment can be told as it arrives."""

import numpy as np

from ....models.core.snapshot import GraphSnapshot
from ....streams.records.columns import FeatureNames
from ....streams.windowing.spec import NEVER
from ...state.memory.component import GraphMemory
from ...state.memory.timeline import Measures
from ...state.window_context import WindowContext
from .. import own
from ..feature_set import FeatureSet, stack
from ..in_window_specs import NEAREST_WORDS, SELF_TRANSFER
from ..own import OwnFields
from ..spec import Columns, FeatureSpec, Values
from . import activity, chains, counterparties, links, payments, walks
from .measures import by_field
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
        return self._node_columns(*self._read(context))

    def edge_columns(self, context: WindowContext) -> Columns:
        return self._edge_columns(*self._read(context))

    def compute(self, context: WindowContext) -> GraphSnapshot:
        return self.snapshot(*self._read(context))

    def snapshot(self, edges: OwnFields, measures: Measures) -> GraphSnapshot:
        """The model's input for some edges, given what each found in the memory."""
        count = len(edges.time)
        return GraphSnapshot(
            x=stack(self._node_columns(edges, measures), 2 * count),
            edge_index=np.arange(2 * count).reshape(count, 2).T,
            edge_attr=stack(self._edge_columns(edges, measures), count),
        )

    def _read(self, context: WindowContext) -> tuple[OwnFields, Measures]:
        measures = context.view(GraphMemory).at_arrival()
        return OwnFields.of(context, self.config.edge_features), measures

    def _node_columns(self, edges: OwnFields, measures: Measures) -> Columns:
        ends, fans = measures.ends.reshape(-1), measures.fans
        return {
            **activity.columns(ends, edges.time.repeat(2), self.config.axis),
            "new": ends["first"] == NEVER,
            **counterparties.at_arrival(fans.reshape(len(ends), *fans.shape[2:])),
        }

    def _edge_columns(self, edges: OwnFields, measures: Measures) -> Columns:
        day = self.config.axis.day
        return {
            **payment_columns(edges, measures, self.config.edge_features),
            **walks.columns(measures.walks),
            "hour": edges.time % day * (24 / day),
        }


def payment_columns(edges: OwnFields, measures: Measures, names: FeatureNames) -> Columns:
    """The columns that a window's model and an arrival model share."""
    of_payments = by_field(measures.payments)
    return {
        **edges.columns(names),
        **payments.columns(of_payments, edges.amount),
        **chains.columns(of_payments, has_categories=bool(names.categories)),
        **links.at_arrival(measures.links, names.links),
        "self_transfer": edges.to_self,
    }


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
