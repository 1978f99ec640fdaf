"""Every feature set, by the id that models store."""

from ...models.core.errors import ModelError
from ..config.aggregate_definition import split_feature_set_id
from ..config.config import Config
from .aggregates.feature_set import WithAggregates
from .feature_set import FeatureSet
from .paper import PaperFeatures
from .v1.feature_set import FeatureSetV1
from .v2.feature_set import FeatureSetV2

FEATURE_SETS: dict[str, type[FeatureSet]] = {
    kind.id: kind for kind in (FeatureSetV1, FeatureSetV2, PaperFeatures)
}


def feature_set_for(config: Config, id: str | None = None) -> FeatureSet:
    """The set that a model names or, without an `id`, the one that new models are trained on."""
    id = id or config.feature_set
    base, aggregates = split_feature_set_id(id)
    if base not in FEATURE_SETS:
        raise ModelError(f"it needs the feature set {id!r}; upgrade deftstream")
    feature_set = FEATURE_SETS[base](config.history_config, config.task)
    return WithAggregates(feature_set, aggregates) if aggregates else feature_set
