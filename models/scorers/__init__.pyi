from .arrival import ArrivalScorer as ArrivalScorer
from .correctors import (
    BlendedCorrector as BlendedCorrector,
    DeftCorrector as DeftCorrector,
    Lesson as Lesson,
    SummedScoresCorrector as SummedScoresCorrector,
)
from .deft import (
    BASELINE_ENCODERS as BASELINE_ENCODERS,
    DeftScorer as DeftScorer,
    NoGraphEncoder as NoGraphEncoder,
)
from .detector import (
    ARRIVAL as ARRIVAL,
    Detector as Detector,
    Pooling as Pooling,
    Validated as Validated,
    fit_scorer as fit_scorer,
    logits_after as logits_after,
    shift_after_refit as shift_after_refit,
)
from .out_of_fold import out_of_fold_logits as out_of_fold_logits
from .second_stage import (
    Calibration as Calibration,
    Correcting as Correcting,
    SecondStage as SecondStage,
)
from .trees import BlendScorer as BlendScorer, TreeScorer as TreeScorer
