"""Feature set 1."""

from ...state import AccountState, PairState, WindowContext
from .. import own
from ..feature_set import FeatureSet
from ..spec import Columns, FeatureSpec
from . import edges, nodes


class FeatureSetV1(FeatureSet):
    """The window's own graph, accounts' and pairs' decayed pasts, and the records' own features."""

    id = "v1"
    state = (AccountState, PairState)

    def node_specs(self) -> list[FeatureSpec]:
        return [*nodes.declare(self.config), *own.node_specs(self.config.node_features)]

    def edge_specs(self) -> list[FeatureSpec]:
        own_specs = own.edge_specs(self.config.edge_features)
        return [own.AMOUNT, *edges.declare(self.config), *own_specs]

    def node_columns(self, context: WindowContext) -> Columns:
        own_columns = own.node_columns(context, self.config.node_features)
        return nodes.compute(context, self.config) | own_columns

    def edge_columns(self, context: WindowContext) -> Columns:
        own_columns = own.edge_columns(context, self.config.edge_features)
        return edges.compute(context, self.config) | own_columns
