"""The feature set of the DEFT paper, which has no history."""

import numpy as np

from ..state.accounts import AccountState
from ..state.window_context import WindowContext
from ..state.window_graph import WindowGraph
from . import own
from .feature_set import FeatureSet
from .spec import Columns, FeatureSpec

_SMALL_DEGREES = {f"partners={n}": n for n in range(4)}
_WAVES = {
    f"partners.{wave.__name__}{frequency:.3g}": (wave, frequency)
    for frequency in 2 ** np.arange(0, 8, 0.5)
    for wave in (np.sin, np.cos)
}
_DEGREE_SPECS = [
    FeatureSpec.single("out_degree", "payments that {account} made in this window", "count"),
    FeatureSpec.single("in_degree", "payments that {account} received in this window", "count"),
    FeatureSpec(
        name="partners",
        description="accounts that {account} dealt with in this window",
        unit="count",
        columns=("partners", *_SMALL_DEGREES, *_WAVES),
    ),
]


class PaperFeatures(FeatureSet):
    """The records' own features. Nodes that have none are described by their degrees."""

    id = "paper"
    state = (AccountState,)

    def node_specs(self) -> list[FeatureSpec]:
        return own.node_specs(self.config.node_features) or _DEGREE_SPECS

    def edge_specs(self) -> list[FeatureSpec]:
        return [own.AMOUNT, *own.edge_specs(self.config.edge_features)]

    def node_columns(self, context: WindowContext) -> Columns:
        return own.node_columns(context, self.config.node_features) or _degrees(context.graph)

    def edge_columns(self, context: WindowContext) -> Columns:
        return own.edge_columns(context, self.config.edge_features)


def _degrees(graph: WindowGraph) -> Columns:
    """Degrees as sharp as the paper's one-hot ones, in a width that does not depend on the data."""
    src, dst, nodes = graph.src, graph.dst, len(graph.keys)
    undirected_pairs = np.unique(np.concatenate([src * nodes + dst, dst * nodes + src]))
    partners = graph.total(undirected_pairs // max(nodes, 1))
    degrees = {"out_degree": graph.total(src), "in_degree": graph.total(dst), "partners": partners}
    degrees |= {name: partners == n for name, n in _SMALL_DEGREES.items()}
    log_partners = np.log1p(partners)
    return degrees | {
        name: wave(frequency * log_partners) for name, (wave, frequency) in _WAVES.items()
    }
