"""Whether a candidate is to replace the champion."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ...models.core.metrics import pr_auc, resampled_pr_auc
from ..config.retraining import Gate
from ..scoring.model import Model
from .dataset import RetrainingDataset
from .monitoring.labelled_scores import LabelledScores


@dataclass(frozen=True, slots=True)
class GateResult:
    """`confidence` is the share of resamplings in which it beat the champion and the `floor`.

    It has `learnt` something if it was above the floor in its own validation.
    """

    passed: bool
    windows: str
    illicit: int
    licit: int
    pr_auc: float
    champion: str | None
    champion_pr_auc: float | None
    base_rate: float
    floor: float
    confidence: float
    needed: float
    learnt: bool

    def tags(self, stage: str) -> dict[str, Any]:
        figures = {
            f"{stage}.{k}": v for k, v in asdict(self).items() if k != "passed" and v is not None
        }
        rounded = {k: f"{v:.4f}" if isinstance(v, float) else v for k, v in figures.items()}
        return rounded | {stage: "passed" if self.passed else "refused"}

    def __str__(self) -> str:
        rival = (
            f"{self.champion_pr_auc:.3f} for version {self.champion} and " if self.champion else ""
        )
        return (
            f"PR-AUC {self.pr_auc:.3f} on windows {self.windows} ({self.illicit:,} illicit), "
            f"against {rival}a floor of {self.floor:.3f}. It leads in "
            f"{self.confidence:.1%} of resamplings, and needs {self.needed:.0%}."
        ) + ("" if self.learnt else " In its own validation it was little better than guessing.")


def decide(
    candidate: LabelledScores,
    validation: Mapping[str, float],
    champion: tuple[str, LabelledScores] | None,
    windows: range,
    settings: Gate,
) -> GateResult:
    """A champion that has stopped working is no bar to clear, so there is a `floor` too.

    It is well above guessing, and holds in `validation` as well: fraud is so unlike the rest that
    a model which has learnt nothing may still rank it high by accident.
    """

    def floor(base_rate: Any) -> Any:
        return settings.min_lift * base_rate / (1 + (settings.min_lift - 1) * base_rate)

    labels, (version, rival) = candidate.labels, champion or (None, None)
    guess = np.zeros(len(labels))  # all tied, which scores the base rate
    ours, base_rates, *theirs = resampled_pr_auc(
        labels, candidate.scores, guess, *([rival.scores] if rival else [])
    )
    confidence = float(np.mean(ours > np.max([floor(base_rates), *theirs], axis=0)))
    learnt = validation["pr_auc"] > floor(validation["base_rate"])
    return GateResult(
        passed=learnt and confidence >= settings.confidence,
        windows=f"{windows.start}:{windows.stop}",
        illicit=candidate.illicit,
        licit=candidate.licit,
        pr_auc=pr_auc(labels, candidate.scores),
        champion=version,
        champion_pr_auc=pr_auc(labels, rival.scores) if rival else None,
        base_rate=float(labels.mean()),
        floor=floor(float(labels.mean())),
        confidence=confidence,
        needed=settings.confidence,
        learnt=learnt,
    )


def compare(
    evidence: RetrainingDataset, candidate: Model, champion: Model | None, settings: Gate
) -> tuple[GateResult, dict[str, LabelledScores]]:
    """Score the latest windows with both. Return what each made of them, too."""
    windows = evidence.unseen_by(filter(None, (candidate, champion)))
    rows = {"candidate": evidence.judge(candidate, windows)}
    if champion:
        rows["champion"] = evidence.judge(champion, windows)
    rival = (champion.version, rows["champion"]) if champion else None
    return decide(
        rows["candidate"], candidate.detector.operating_point.validation, rival, windows, settings
    ), rows
