from .account_scores import changed_accounts as changed_accounts
from .active_models import (
    WARM_UP_WINDOWS as WARM_UP_WINDOWS,
    ActiveModels as ActiveModels,
    ModelFailure as ModelFailure,
    ServedModel as ServedModel,
    WarmupSample as WarmupSample,
    attributed_to as attributed_to,
)
from .arrival import (
    ArrivalModel as ArrivalModel,
    ArrivalOutcome as ArrivalOutcome,
    decide as decide,
)
from .engine import Engine as Engine, WindowResult as WindowResult
from .history import ALL_WINDOWS as ALL_WINDOWS, History as History, replay as replay
from .live_history import (
    AT_ONCE as AT_ONCE,
    Arrivals as Arrivals,
    LiveHistory as LiveHistory,
    compile_kernels as compile_kernels,
)
from .model import (
    Files as Files,
    Model as Model,
    ModelMetadata as ModelMetadata,
    digest_of as digest_of,
)
from .policy import (
    ACTIONS as ACTIONS,
    NO_RULES as NO_RULES,
    Action as Action,
    Policy as Policy,
    PolicyDefinition as PolicyDefinition,
    names_for as names_for,
    reaches_threshold as reaches_threshold,
)
from .previews import preview as preview
from .recall import RECALLED as RECALLED, ScoredPayments as ScoredPayments
from .suspects import Admitted as Admitted, Suspects as Suspects
from .tables import (
    ACCOUNT_SCORES as ACCOUNT_SCORES,
    ALERTS as ALERTS,
    DECIDED as DECIDED,
    OUTCOME as OUTCOME,
    REASONS as REASONS,
    REVISIONS as REVISIONS,
    RULE_HITS as RULE_HITS,
    SCORES as SCORES,
    SUSPECTS as SUSPECTS,
    raised_in as raised_in,
)
from .training_rows import (
    TrainingRows as TrainingRows,
    lacking_in_any as lacking_in_any,
    optional_fields as optional_fields,
    row_keys as row_keys,
)
from .window_scorer import Stopwatch as Stopwatch, WindowScorer as WindowScorer
