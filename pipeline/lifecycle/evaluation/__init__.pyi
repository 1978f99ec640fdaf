from .evaluation import Evaluation as Evaluation, evaluate as evaluate
from .names import METRICS as METRICS
from .offline import (
    OfflineScoring as OfflineScoring,
    as_records as as_records,
    check_target as check_target,
    score as score,
    write_scores as write_scores,
)
from .plan import UsersColumn as UsersColumn
from .results import Estimate as Estimate
