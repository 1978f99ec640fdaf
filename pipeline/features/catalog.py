"""Every feature set, by the id that models store."""

from ...models.core.errors import ModelError
from ..config.config import Config
from .feature_set import FeatureSet
from .paper import PaperFeatures
from .v1.feature_set import FeatureSetV1

FEATURE_SETS: dict[str, type[FeatureSet]] = {
    kind.id: kind for kind in (FeatureSetV1, PaperFeatures)
}


def feature_set_for(config: Config, id: str | None = None) -> FeatureSet:
    """The set that a model names or, without an `id`, the one that new models are trained on."""
    id = id or config.feature_set
    if id not in FEATURE_SETS:
        raise ModelError(f"it needs the feature set {id!r}; upgrade deftstream")
    return FEATURE_SETS[id](config.history_config, config.task)
