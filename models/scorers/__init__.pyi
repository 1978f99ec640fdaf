from .deft import (
    BASELINE_ENCODERS as BASELINE_ENCODERS,
    DeftScorer as DeftScorer,
    NoGraphEncoder as NoGraphEncoder,
)
from .detector import ARRIVAL as ARRIVAL, Detector as Detector, fit_scorer as fit_scorer
from .trees import LowLatencyTrees as LowLatencyTrees, blend as blend
