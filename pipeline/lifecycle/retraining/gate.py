"""The gate: the tests that a candidate model must pass to replace the champion."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from ....models.core import Bootstrap, OperatingPoint, Ranking, Weights, calibration_error, pr_auc
from ...config import Config, Moment
from ...engine import Model
from ...features import arrival_set_for
from ...labels import presumes_licit
from ..monitoring import LabelledScores, max_alert_rate
from .dataset import RetrainingDataset
from .gate_blocking import Blocks, lost_blocking, poor_blocking

_MIN_ALERT_FACTOR = 0.1  # of the lowest of the illicit share, the budget and the champion's rate


class ChampionScores(NamedTuple):
    """The champion's version, and its scores of the same rows as the candidate's."""

    version: str
    rows: LabelledScores


class ScoredBy(NamedTuple):
    """One model's thresholds, and its scores."""

    point: OperatingPoint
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
        episodes: The independent frauds, where those of one account or ring on one day are one.
        alert_rate: The share of all rows, labelled or not, on which the candidate would alert.
        calibration_error: The mean gap between scores and the illicit share, in ten bins of score.
        presumed_licit: Whether the labels are biased, so that every test takes unlabelled rows for
            licit.
        arrival_pr_auc: That of the candidate's arrival model, if it has one.
        arrival_alert_rate: The share of all rows that its arrival model would review or block.
        block_precision: The illicit share of what the candidate would block, if it blocks.
        block_recall: The share of the illicit rows that it would block.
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
    episodes: int = 0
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
    block_precision: float | None = None
    block_recall: float | None = None
    arrival_block_precision: float | None = None
    arrival_block_recall: float | None = None
    refusal: str = ""

    def refused_for(self, *causes: str) -> "GateResult":
        """The result with further causes for a refusal. An empty one is no cause."""
        refusal = " ".join(filter(None, (self.refusal, *causes)))
        return replace(self, passed=not refusal, refusal=refusal)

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
    config = replace(config, labels=dataset.config.labels)
    windows = dataset.gate_windows(filter(None, (candidate, champion)))
    scores, baseline = {"candidate": dataset.score(candidate, windows)}, None
    if champion:
        scores["champion"] = dataset.score(champion, windows)
        baseline = ChampionScores(champion.version, scores["champion"])
    validation = candidate.detector.operating_point.validation
    result = decide(scores["candidate"], validation, baseline, windows, config)
    result = result.refused_for(lost_blocking(candidate, champion, config))
    ours = ScoredBy(candidate.detector.operating_point, scores["candidate"])
    theirs = champion and ScoredBy(champion.detector.operating_point, scores["champion"])
    result = with_blocking(result, "close", ours, theirs, config)

    def at_arrival(model: Model | None) -> ScoredBy | None:
        arrival = model and model.at_arrival()
        return arrival and ScoredBy(
            arrival.detector.operating_point, dataset.score(arrival, windows)
        )

    if ours := at_arrival(candidate):
        theirs = at_arrival(champion)
        result = with_arrival(result, ours.rows, theirs and theirs.rows, config)
        result = with_blocking(result, "arrival", ours, theirs, config)
    elif champion and champion.arrival and arrival_set_for(config):
        result = result.refused_for("It has no arrival model, and the champion has one.")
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
    biased = presumes_licit([(champion.rows if champion else candidate).census], config, validation)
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
    return result.refused_for(*_refusals(result, rows.illicit_share))


def with_arrival(
    result: GateResult, candidate: LabelledScores, champion: LabelledScores | None, config: Config
) -> GateResult:
    """Add the tests of the arrival models to a result.

    A candidate's must not flood, nor have a lower PR-AUC than the champion's. No loss is allowed
    for, however small or uncertain, because such losses would add up over many promotions.
    """
    candidate, champion = _as_judged(candidate, result), champion and _as_judged(champion, result)
    ours, causes = pr_auc(candidate.labels, candidate.scores), []
    theirs = pr_auc(champion.labels, champion.scores) if champion else None
    if theirs is not None and ours < theirs:
        causes.append("Its arrival model is worse than the champion's.")
    most = max_alert_rate(candidate, champion.alert_rate if champion else 0, config)
    if candidate.alert_rate > most:
        causes.append(
            f"Its arrival model would flag {candidate.alert_rate:.2%} of all payments. "
            f"gate.max_alert_factor allows {most:.2%}."
        )
    return replace(
        result.refused_for(*causes),
        arrival_pr_auc=ours,
        champion_arrival_pr_auc=theirs,
        arrival_alert_rate=candidate.alert_rate,
    )


def with_blocking(
    result: GateResult, at: Moment, candidate: ScoredBy, champion: ScoredBy | None, config: Config
) -> GateResult:
    """Add the tests of what the candidate would block at close, or at arrival, to a result."""
    rows = _as_judged(candidate.rows, result)
    if not (ours := Blocks.of(candidate.point, rows)):
        return result
    theirs = champion and Blocks.of(champion.point, _as_judged(champion.rows, result))
    bootstrap = Bootstrap(rows.labels, rows.origins, config.periods.day)
    if cause := poor_blocking(ours, theirs, bootstrap, config.gate.confidence):
        result = result.refused_for(f"At {at} {cause}")
    precision, recall = ours.precision(), ours.recall()
    if at == "arrival":
        return replace(result, arrival_block_precision=precision, arrival_block_recall=recall)
    return replace(result, block_precision=precision, block_recall=recall)


def _as_judged(rows: LabelledScores, result: GateResult) -> LabelledScores:
    return rows.presumed_licit() if result.presumed_licit else rows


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

    ours = Ranking(labels, candidate.scores)
    theirs = champion and Ranking(labels, champion.rows.scores)

    def leads(weights: Weights) -> bool:
        guessing = weights @ labels / weights.sum()
        return ours.pr_auc(weights) > max(floor(guessing), theirs.pr_auc(weights) if theirs else 0)

    bootstrap = Bootstrap(labels, candidate.origins, config.periods.day)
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
        confidence=bootstrap.confidence(leads),
        needed=config.gate.confidence,
        learnt=validation["pr_auc"] > floor(validation["base_rate"]),
        episodes=bootstrap.episodes,
    )


def _refusals(result: GateResult, illicit_share: float) -> list[str]:
    """A sentence or two for each test that the candidate fails."""
    causes = []
    if result.confidence < result.needed:
        causes.append(
            f"Its lead in PR-AUC is not certain enough. The illicit rows count as "
            f"{result.episodes:,}, since those of one account or ring on one day are one."
        )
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
    return causes
