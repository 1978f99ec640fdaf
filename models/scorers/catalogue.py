"""Finds a scorer or a baseline by its name."""

from importlib import import_module

from ..core.scorer import FitJob, Scorer
from ..core.settings import SCORERS
from .baselines import BASELINE_ENCODERS
from .deft import DeftScorer

ARRIVAL = "arrival"  # the scorer of an arrival model, which is no choice of `train.scorer`
_CLASSES = SCORERS | {ARRIVAL: "trees.LowLatencyTrees"}


def scorer_class(name: str) -> type[Scorer]:
    """The class that `SCORERS` lists under `name`, or that of `ARRIVAL`.

    Its module is imported only here, since XGBoost brings a second OpenMP runtime with it.
    """
    module, _, class_name = _CLASSES[name].partition(".")
    return getattr(import_module(f".{module}", __package__), class_name)


def fit_scorer(name: str, job: FitJob) -> Scorer:
    """Fit one of `SCORERS`, or DEFT's head on one of `BASELINE_ENCODERS`."""
    if name in BASELINE_ENCODERS:
        return DeftScorer.fit(job, BASELINE_ENCODERS[name])
    return scorer_class(name).fit(job)
