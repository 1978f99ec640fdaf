"""The gate: the tests that a candidate model must pass to replace the champion."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...models.core.metrics import calibration_error, pr_auc, resampled_pr_auc
from ..config.config import Config
from ..scoring.model import Model
from .dataset import RetrainingDataset
from .monitoring.alert_rate import has_biased_labels, max_alert_rate
from .monitoring.labelled_scores import LabelledScores

_MIN_ALERT_FACTOR = 0.1  # of the lowest of the illicit share, the budget and the champion's rate
_ARRIVAL_SLACK = 0.9  # the share of the champion's PR-AUC at arrival that a candidate must keep


class ChampionScores(NamedTuple):
    """The champion's version, and its scores of the same rows as the candidate's."""

    version: str
    rows: LabelledScores


@dataclass(frozen=True, slots=True)
class GateResult:
    """The gate's decision and its figures. Those of the champion are None if there is none.

    Attributes:
        windows: The windows that were scored, as "first:end".
        illicit: The illicit labels in them.
        licit: The licit labels in them.
        champion: The champion's version.
        base_rate: The illicit share of the labels, which is the PR-AUC of guessing.
        floor: The PR-AUC that is `gate.min_lift` times guessing, as odds.
        confidence: The share of resamplings in which PR-AUC beat the champion's and the floor.
        needed: The least `confidence` that passes, from the setting `gate.confidence`.
        learnt: Whether the candidate was above the floor in its own validation too.
        alert_rate: The share of all rows, labelled or not, on which the candidate would alert.
        calibration_error: The mean gap between scores and the illicit share, in ten bins of score.
        presumed_licit: Whether the labels are biased, so that every test takes unlabelled rows for
            licit.
        arrival_pr_auc: That of the candidate's arrival model, if it has one.
        arrival_alert_rate: The share of all rows that its arrival model would review or block.
        refusal: The causes for which the candidate was refused, or "".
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
    alert_rate: float = 0
    champion_alert_rate: float | None = None
    min_alert_rate: float = 0
    max_alert_rate: float = 1
    calibration_error: float = 0
    champion_calibration_error: float | None = None
    max_calibration_error: float = 1
    presumed_licit: bool = False
    arrival_pr_auc: float | None = None
    champion_arrival_pr_auc: float | None = None
    arrival_alert_rate: float | None = None
    refusal: str = ""

    def tags(self, stage: str) -> dict[str, Any]:
        """The model version's tags, such as `gate` and `gate.pr_auc`, for "gate" or "shadow"."""
        figures = {
            f"{stage}.{name}": f"{value:.4f}" if isinstance(value, float) else value
            for name, value in asdict(self).items()
            if name != "passed" and value is not None
        }
        return figures | {stage: "passed" if self.passed else "refused"}

    def __str__(self) -> str:
        champion = ""
        if self.champion:
            champion = f"{self.champion_pr_auc:.3f} for version {self.champion} and "
        arrival = ""
        if self.arrival_pr_auc is not None:
            before = self.champion_arrival_pr_auc
            against = "" if before is None else f", against {before:.3f}"
            arrival = f"At arrival it is {self.arrival_pr_auc:.3f}{against}. "
        return (
            f"PR-AUC {self.pr_auc:.3f} on windows {self.windows} ({self.illicit:,} illicit), "
            f"against {champion}a floor of {self.floor:.3f}. It leads in "
            f"{self.confidence:.1%} of resamplings, and needs {self.needed:.0%}. "
            f"{arrival}{self.refusal}"
        ).rstrip()


def run_gate(
    dataset: RetrainingDataset, candidate: Model, champion: Model | None, config: Config
) -> tuple[GateResult, dict[str, LabelledScores]]:
    """Score the latest windows that neither model has seen, and decide.

    Returns:
        The result, and the scores of the "candidate" and of any "champion".
    """
    windows = dataset.gate_windows(filter(None, (candidate, champion)))
    scores, baseline = {"candidate": dataset.score(candidate, windows)}, None
    if champion:
        scores["champion"] = dataset.score(champion, windows)
        baseline = ChampionScores(champion.version, scores["champion"])
    validation = candidate.detector.operating_point.validation
    result = decide(scores["candidate"], validation, baseline, windows, config)
    if arrival := candidate.at_arrival():
        before = champion and champion.at_arrival()
        rows = dataset.score(arrival, windows)
        result = with_arrival(result, rows, before and dataset.score(before, windows), config)
    return result, scores


def decide(
    candidate: LabelledScores,
    validation: Mapping[str, float],
    champion: ChampionScores | None,
    windows: range,
    config: Config,
) -> GateResult:
    """Test a candidate's PR-AUC, its alert rate and its calibration.

    Args:
        candidate: The candidate's scores of `windows`.
        validation: The figures of the candidate's own validation.
        champion: The champion's scores of the same rows, if there is a champion.
        windows: The windows that were scored.
        config: The stream's settings.
    """
    # Verdicts follow the champion's alerts, so its scores show such a bias best.
    biased = bool(validation.get("presumed_licit")) or has_biased_labels(
        champion.rows if champion else candidate, config
    )
    if biased:
        candidate = candidate.presumed_licit()
        champion = champion and champion._replace(rows=champion.rows.presumed_licit())
    result = _with_pr_auc(candidate, validation, champion, windows, config)
    rows, champion_rows = candidate, champion.rows if champion else None
    champion_rate = champion_error = None
    if champion_rows:
        champion_rate = champion_rows.alert_rate
        champion_error = calibration_error(champion_rows.labels, champion_rows.scores)
    budget = config.train.alert_budget
    expected_rate = min(rows.base_rate, budget, 1 if champion_rate is None else champion_rate)
    # Biased labels leave out the frauds that nobody reported, which a score may rightly count.
    base_rate = max(rows.base_rate, budget) if biased else rows.base_rate
    result = replace(
        result,
        alert_rate=rows.alert_rate,
        champion_alert_rate=champion_rate,
        min_alert_rate=_MIN_ALERT_FACTOR * expected_rate,
        max_alert_rate=max_alert_rate(rows, champion_rate or 0, config),
        calibration_error=calibration_error(rows.labels, rows.scores),
        champion_calibration_error=champion_error,
        max_calibration_error=max(
            config.gate.max_calibration_error * base_rate, champion_error or 0
        ),
        presumed_licit=biased,
    )
    refusal = " ".join(_refusals(result, rows.illicit_share))
    return replace(result, passed=not refusal, refusal=refusal)


def with_arrival(
    result: GateResult, candidate: LabelledScores, champion: LabelledScores | None, config: Config
) -> GateResult:
    """Add the tests of the arrival models to a result.

    A candidate's need not be better than the champion's. It must not be plainly worse, nor flood.
    """
    if result.presumed_licit:
        candidate, champion = candidate.presumed_licit(), champion and champion.presumed_licit()
    labels, causes = candidate.labels, [result.refusal] if result.refusal else []
    if champion:
        ours, theirs = resampled_pr_auc(labels, candidate.scores, champion.scores)
        if np.mean(ours < _ARRIVAL_SLACK * theirs) >= config.gate.confidence:
            causes.append("Its arrival model is plainly worse than the champion's.")
    most = max_alert_rate(candidate, champion.alert_rate if champion else 0, config)
    if candidate.alert_rate > most:
        causes.append(
            f"Its arrival model would flag {candidate.alert_rate:.2%} of all payments. "
            f"gate.max_alert_factor allows {most:.2%}."
        )
    return replace(
        result,
        passed=not causes,
        refusal=" ".join(causes),
        arrival_pr_auc=pr_auc(labels, candidate.scores),
        champion_arrival_pr_auc=pr_auc(labels, champion.scores) if champion else None,
        arrival_alert_rate=candidate.alert_rate,
    )


def _with_pr_auc(
    candidate: LabelledScores,
    validation: Mapping[str, float],
    champion: ChampionScores | None,
    windows: range,
    config: Config,
) -> GateResult:
    """A result that has only the figures of PR-AUC so far.

    A champion that has stopped working is no bar to clear, so there is a floor too. The floor must
    also hold in validation: fraud is so unlike the rest that a model which has learnt nothing may
    rank it high by accident.
    """
    lift, labels = config.gate.min_lift, candidate.labels

    def floor(base_rate: Any) -> Any:
        return lift * base_rate / (1 + (lift - 1) * base_rate)

    guesses = np.zeros(len(labels))  # all tied, which scores the base rate
    rankings = [candidate.scores, guesses] + ([champion.rows.scores] if champion else [])
    resampled = resampled_pr_auc(labels, *rankings)
    to_beat = np.max([floor(resampled[1]), *resampled[2:]], axis=0)
    return GateResult(
        passed=False,
        windows=f"{windows.start}:{windows.stop}",
        illicit=candidate.illicit,
        licit=candidate.licit,
        pr_auc=pr_auc(labels, candidate.scores),
        champion=champion.version if champion else None,
        champion_pr_auc=pr_auc(labels, champion.rows.scores) if champion else None,
        base_rate=candidate.base_rate,
        floor=floor(candidate.base_rate),
        confidence=float(np.mean(resampled[0] > to_beat)),
        needed=config.gate.confidence,
        learnt=validation["pr_auc"] > floor(validation["base_rate"]),
    )


def _refusals(result: GateResult, illicit_share: float) -> list[str]:
    """A sentence or two for each test that the candidate fails."""
    causes = []
    if result.confidence < result.needed:
        causes.append("Its lead in PR-AUC is not certain enough.")
    if not result.learnt:
        causes.append("In its own validation it was little better than guessing.")
    rates = f"It would alert on {result.alert_rate:.2%} of all rows, of which {illicit_share:.2%} "
    rates += "are illicit by the labels"
    if result.champion_alert_rate is not None:
        rates += f", against {result.champion_alert_rate:.2%} for version {result.champion}"
    if result.alert_rate > result.max_alert_rate:
        causes.append(f"{rates}. gate.max_alert_factor allows {result.max_alert_rate:.2%}.")
    if result.alert_rate < result.min_alert_rate:
        causes.append(f"{rates}. That is too few: check train.threshold.")
    miscalibrated = result.calibration_error > result.max_calibration_error
    if miscalibrated:
        causes.append(
            f"Its scores are not calibrated: they are off by {result.calibration_error:.3f} on "
            f"average, and gate.max_calibration_error allows {result.max_calibration_error:.3f}."
        )
    if result.presumed_licit and (miscalibrated or result.alert_rate > result.max_alert_rate):
        causes.append(
            "Most rows have no label, and the labelled ones are no fair sample. If they are "
            'chargebacks or verdicts, set labels.unlabelled = "licit" and retrain; if they are '
            "fair after all, raise gate.max_base_rate."
        )
    return causes
