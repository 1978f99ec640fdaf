"""The sections of the config file for drift alarms, retraining and the gate."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Drift:
    alarms: bool = True
    """Whether the trainer watches the alert rate, the scores and the matured PR-AUC."""
    significance: float = 0.001
    """How unlikely a change in the alert rate or the scores must be, given the windows before."""
    pr_auc_drop: float = 0.3
    """The share of a model's validation PR-AUC whose loss is an alarm."""
    quiet: int = 10
    """For how many windows a signal stays silent after its alarm."""

    def __post_init__(self) -> None:
        if not (0 < self.significance < 1 and 0 < self.pr_auc_drop < 1):
            raise ValueError("significance and pr_auc_drop must be between 0 and 1")
        _require_least(self, quiet=0)


@dataclass(frozen=True, slots=True)
class Retrain:
    every_windows: int = 0
    """Retrain after so many windows. 0: not by this schedule."""
    every_labels: int = 0
    """Retrain after so many new labels. 0: not by this schedule."""
    on_alarm: bool = True
    """Retrain when an alarm fires, and follow up as labels from after it mature."""
    follow_up_every: int = 4
    """Windows between follow-ups, and between tries at a first model. 0: none."""
    follow_up_for: int = 30
    """Follow-ups end once so many windows from after the alarm are mature."""
    windows: int = 60
    """How many of the latest mature windows a job trains, validates and gates on."""
    start: Literal["best", "champion", "scratch"] = "best"
    """Start from the "champion"'s weights, from "scratch", or keep the "best" of both."""
    shadow_windows: int = 0
    """For how many mature windows a candidate that passes must first win as the challenger."""
    promote: Literal["auto", "manual"] = "auto"
    """With "manual", a candidate that passes waits for `deftstream models promote`."""

    def __post_init__(self) -> None:
        _require_least(self, every_windows=0, every_labels=0, follow_up_every=0, follow_up_for=0)
        _require_least(self, windows=3, shadow_windows=0)


@dataclass(frozen=True, slots=True)
class Gate:
    windows: int = 3
    """The least labelled windows to judge on. Validation and training each need as much."""
    min_illicit: int = 30
    """The least illicit labels in them."""
    min_licit: int = 30
    """The least licit labels in them."""
    min_lift: float = 2
    """The floor: as odds, a candidate's PR-AUC must be so many times that of guessing."""
    confidence: float = 0.9
    """The share of resamplings in which a candidate must beat both the champion and the floor."""

    def __post_init__(self) -> None:
        _require_least(self, windows=1, min_illicit=1, min_licit=1, min_lift=1)
        if not 0 < self.confidence <= 1:
            raise ValueError("confidence must be above 0, and up to 1")


def _require_least(section: object, **least: int) -> None:
    for name, bound in least.items():
        if not getattr(section, name) >= bound:
            raise ValueError(f"{name} must be at least {bound}")
