"""Every feature set, by the id that models store."""

from ...models.core.errors import ModelError
from ..config.aggregate_definition import feature_set_id, split_feature_set_id
from ..config.config import Config
from .aggregates.feature_set import WithAggregates
from .feature_set import FeatureSet
from .paper import PaperFeatures
from .v1.feature_set import FeatureSetV1
from .v2.feature_set import FeatureSetV2
from .v2.past_only import PastOnlyFeatures

FEATURE_SETS: dict[str, type[FeatureSet]] = {
    kind.id: kind for kind in (FeatureSetV1, FeatureSetV2, PaperFeatures)
}
# The past-only part of each set that has one.
_PAST_ONLY: dict[str, type[FeatureSet]] = {FeatureSetV2.id: PastOnlyFeatures}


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
