"""Every feature set, by the id that models store, and the DEFT paper's, which has no history."""

import numpy as np

from ...models.core import ModelError
from ..config import Config, feature_set_id, split_feature_set_id
from ..state import AccountState, WindowContext, WindowGraph
from . import own
from .aggregates import WithAggregates
from .feature_set import FeatureSet
from .spec import Columns, FeatureSpec
from .v1.feature_set import FeatureSetV1
from .v2.feature_set import FeatureSetV2, PastOnlyFeatures
from .v3.feature_set import FeatureSetV3, PastOnlyFeaturesV3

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


FEATURE_SETS: dict[str, type[FeatureSet]] = {
    kind.id: kind for kind in (FeatureSetV1, FeatureSetV2, FeatureSetV3, PaperFeatures)
}
# The past-only part of each set that has one.
_PAST_ONLY: dict[str, type[FeatureSet]] = {
    FeatureSetV2.id: PastOnlyFeatures,
    FeatureSetV3.id: PastOnlyFeaturesV3,
}


def feature_set_for(config: Config, id: str | None = None) -> FeatureSet:
    """The set that a model names or, without an `id`, the one that new models are trained on."""
    id = id or config.feature_set
    base, aggregates = split_feature_set_id(id)
    known = FEATURE_SETS | {kind.id: kind for kind in _PAST_ONLY.values()}
    if base not in known:
        raise ModelError(f"it needs the feature set {id!r}; upgrade deftstream")
    feature_set = known[base](config.history_config, config.task)
    return WithAggregates(feature_set, aggregates) if aggregates else feature_set


def arrival_set_for(config: Config) -> FeatureSet | None:
    """The set on which new arrival models are trained, or None if the stream gets none."""
    base, aggregates = split_feature_set_id(config.feature_set)
    if not (config.arrival.enabled and config.task == "edge" and base in _PAST_ONLY):
        return None
    return feature_set_for(config, feature_set_id(_PAST_ONLY[base].id, aggregates))
