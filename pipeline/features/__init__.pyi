from .aggregates import aggregate_values as aggregate_values
from .catalog import (
    FEATURE_SETS as FEATURE_SETS,
    PaperFeatures as PaperFeatures,
    arrival_set_for as arrival_set_for,
    feature_set_for as feature_set_for,
)
from .feature_set import (
    FeatureSet as FeatureSet,
    Glossary as Glossary,
    RowFeature as RowFeature,
    category_texts as category_texts,
    pays_itself as pays_itself,
)
from .formatting import (
    counted as counted,
    duration as duration,
    moment as moment,
    money as money,
    number as number,
    probability as probability,
)
from .own import OwnFields as OwnFields
from .v1.feature_set import FeatureSetV1 as FeatureSetV1
from .v2.feature_set import (
    FeatureSetV2 as FeatureSetV2,
    LiveInputs as LiveInputs,
    PastOnlyFeatures as PastOnlyFeatures,
)
from .v2.walks import PATTERNS as PATTERNS
from .v3.feature_set import FeatureSetV3 as FeatureSetV3, PastOnlyFeaturesV3 as PastOnlyFeaturesV3
