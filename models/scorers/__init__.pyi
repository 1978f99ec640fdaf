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
from .detector import ARRIVAL as ARRIVAL, Detector as Detector, fit_scorer as fit_scorer
from .out_of_fold import out_of_fold_logits as out_of_fold_logits
from .second_stage import (
    Calibration as Calibration,
    Correcting as Correcting,
    SecondStage as SecondStage,
)
from .trees import LowLatencyTrees as LowLatencyTrees, blend as blend
