"""Fits and tests each model of an evaluation of edge or node classification."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve

from ....models.core import (
    SCORERS,
    UNLABELLED,
    Example,
    FitJob,
    OperatingPoint,
    PresumedLicit,
    Ranking,
    Scorer,
    correct_labels,
    finite_logit,
    platt,
    pr_auc,
    score_sequence,
)
from ....models.deft import filters_in
from ....models.scorers import (
    ARRIVAL,
    BASELINE_ENCODERS,
    BlendScorer,
    fit_scorer,
    logits_after,
    shift_after_refit,
)
from ....streams.errors import ConfigError
from ....streams.windowing import Source
from ...cases import Tally, outcomes_of, tally
from ...config import Config
from ..training import (
    Accounts,
    Examples,
    ModelFitting,
    RecordedTrainingSource,
    SecondStageTraining,
    job_for,
    prepare,
)
from .plan import EvaluationPlan, UsersColumn
from .results import Trial, Trials
from .second_stage import corrected_scores

log = logging.getLogger(__name__)

_BLEND = "deft+trees"
_SUMMED = "summed-scores"  # a baseline for the second stage, on the same first stage
MODELS = (*sorted(SCORERS), *BASELINE_ENCODERS, _SUMMED, "constant")

_ACCOUNT_GROUPS = 200


@dataclass(frozen=True, slots=True)
class _Logits:
    """A model's logits for all validation rows and the labelled test rows, and its filters.

    Those of validation are from before it had learnt those rows.

    Attributes:
        unseen: The same, for all the rows of each example of validation.
        served: Those of the model as it is served, for each example of validation and of the test.
    """

    validation: NDArray[Any]
    test: NDArray[Any]
    filters: NDArray[Any] | None = None
    unseen: Sequence[NDArray[Any]] = ()
    served: Sequence[NDArray[Any]] = ()


def run_trials(source: Source, config: Config, plan: EvaluationPlan, folder: Path) -> Trials:
    """Fit each of the plan's models with each seed, and measure it on the test windows."""
    examples = prepare(RecordedTrainingSource(source, config.spec), config, folder, test=True)
    job = job_for(examples.train, examples.validation, examples.validated, config)
    job = replace(job, on_epoch=plan.on_epoch, classes=source.classes)
    corrected = correct_labels(job, presumed=config.labels.presumes_licit)
    job = corrected.job
    # Where validation counts unlabelled rows as licit, to undo biased labels, so must the test.
    if corrected.presumed_licit:
        examples = replace(examples, validation=job.validation, test=PresumedLicit(examples.test))
    test_set = _TestSet(examples, job)
    binary, by_account = job.classes == 2, examples.accounts is not None
    trials = Trials(
        str(examples.split),
        test_set.windows,
        {"accounts" if by_account else "labelled": len(test_set.labels)}
        | ({"illicit": int(test_set.labels.sum())} if binary else {}),
        leading="pr_auc" if binary else "micro_f1",
        paper_metric="minority_f1" if binary and job.task == "node" else "micro_f1",
        account_groups=_ACCOUNT_GROUPS if by_account else None,
        presumed_licit=corrected.presumed_licit,
    )
    for seed in plan.seeds:
        seeded = replace(job, fit=replace(job.fit, seed=seed))
        fitting = ModelFitting(
            replace(corrected, job=seeded), config, examples.evidence, examples.arrival
        )
        fitted = _fit_all(plan, seeded, examples.test)
        if (tested := fitted[plan.models[0]]) and (training := fitting.second_stages):
            point = test_set.operating_point(tested)
            fitted |= _with_second_stages(training, tested, point, plan, examples, config)
            later = tested.served[len(tested.unseen) :]
            fitting.write_suspicion(list(map(point.probabilities, [*tested.unseen, *later])))
        elif _SUMMED in plan.models and seed == plan.seeds[0]:
            log.info("There is no second stage, and so no baseline %s", _SUMMED)
        if binary and (rows := examples.arrival):
            plan.on_start(ARRIVAL, seed)
            at_arrival = fitting.arrival_job().job
            test = rows.every[len(rows.train) + len(rows.validation) :]
            test = PresumedLicit(test) if corrected.presumed_licit else test
            fitted[ARRIVAL] = _predict(_Fits.of(ARRIVAL, at_arrival), at_arrival, test)
        for name, logits in fitted.items():
            trials.by_model.setdefault(name, []).append(test_set.trial(logits))
        if binary and job.task == "edge":
            moments = (fitted.get(name) for name in (ARRIVAL, plan.models[0], "revised"))
            trials.outcomes.append(test_set.outcomes(*moments))
    if plan.compare:
        trial = test_set.trial(_from_column(plan.compare, config, examples))
        trials.by_model[plan.compare.label] = [trial] * len(plan.seeds)
    return trials


def _with_second_stages(
    training: SecondStageTraining,
    first: _Logits,
    point: OperatingPoint,
    plan: EvaluationPlan,
    examples: Examples,
    config: Config,
) -> dict[str, _Logits]:
    """The model under test as it is served, its first stage alone, and its revised scores."""
    after = config.axis.span(config.lookback.over) // 2 // config.spec.length
    is_known = np.concatenate([each.y != UNLABELLED for each in examples.test])
    correctors: dict[tuple[str, str], Any] = {(plan.models[0], "revised"): training.corrector}
    if _SUMMED in plan.models:
        correctors[_SUMMED, f"{_SUMMED}-revised"] = training.corrector.trees
    found = {"first-stage": replace(first, filters=None)}
    unseen, served = (list(map(point.probabilities, each)) for each in (first.unseen, first.served))
    evidence, count = examples.evidence[len(examples.train) :], len(first.validation)
    for names, corrector in correctors.items():
        scores = corrected_scores(training, corrector, point, unseen, served, evidence, after)
        for name, judged, tested in zip(names[: 1 + bool(after)], *scores, strict=False):
            validation, test = finite_logit(judged[:count]), finite_logit(tested[count:][is_known])
            found[name] = _Logits(validation, test, first.filters)
    return found


def _from_column(column: UsersColumn, config: Config, examples: Examples) -> _Logits:
    """A column of the user's own as logits, to be calibrated and measured like a model's."""
    values = column.logits(config, examples.windows[len(examples.train) :])
    validation, test = np.split(values, [sum(len(each.y) for each in examples.validation)])
    return _Logits(validation, test[np.concatenate([e.y for e in examples.test]) != UNLABELLED])


class _Fits(NamedTuple):
    """A scorer that has learnt from the training windows alone, and the one that is served."""

    first: Any
    served: Any

    @classmethod
    def of(cls, name: str, job: FitJob) -> "_Fits":
        scorer = fit_scorer(name, job)
        return cls(scorer, scorer.refit(job) if job.fit.refit else scorer)


def _fit_all(
    plan: EvaluationPlan, job: FitJob, test: Sequence[Example]
) -> dict[str, _Logits | None]:
    """Each model's logits. The blend's parts are fitted once, and are measured too."""
    fits: dict[str, _Fits] = {}

    def fitted(name: str) -> _Fits:
        if name == _BLEND:
            parts = zip(fitted("deft"), fitted("trees"), strict=True)
            return _Fits(*(BlendScorer.of(deft, trees, job) for deft, trees in parts))
        if name not in fits:
            plan.on_start(name, job.fit.seed)
            fits[name] = _Fits.of(name, job)
        return fits[name]

    names = [*plan.models, *(("deft", "trees") if _BLEND in plan.models else ())]
    return {
        name: None if name == "constant" else _predict(fitted(name), job, test)
        for name in dict.fromkeys(names)
        if name != _SUMMED
    }


def _predict(fits: _Fits, job: FitJob, test: Sequence[Example]) -> _Logits:
    scorer: Scorer = fits.served
    served, filters = [], []
    earlier = job.train if scorer.network else ()  # whose filters are drawn too
    for _, logits, state in score_sequence(scorer, chain(earlier, job.validation, test)):
        served.append(logits)
        filters.append(filters_in(state))
    served, count = served[len(earlier) :], len(job.validation)
    is_refitted = job.fit.refit
    unseen = logits_after(fits.first, job.train, job.validation) if is_refitted else served[:count]
    scored = [each.scored for each in job.validation]
    validation = np.concatenate([own[rows] for own, rows in zip(unseen, scored, strict=True)])
    if is_refitted and job.classes == 2:
        labels = np.concatenate([each.y[each.scored] for each in job.validation])
        known = labels != UNLABELLED
        point = OperatingPoint(*platt(labels[known], validation[known].astype(np.float64)), 1, {})
        shift = shift_after_refit(point, job.validation, unseen, served[:count])
        served = [each.astype(np.float64) + shift for each in served]
    tested = [own[each.y != UNLABELLED] for own, each in zip(served[count:], test, strict=True)]
    return _Logits(
        validation=validation,
        test=np.concatenate(tested),
        filters=np.array(filters) if filters[0] else None,
        unseen=unseen,
        served=served,
    )


def _identity(values: NDArray[Any]) -> NDArray[Any]:
    return values


class _TestSet:
    """Measures logits against the test's labels, which nothing else reads.

    Attributes:
        labels: One label for each labelled test row. Where labels are split by account, there is
            one for each account instead, and an account's score is the highest of its rows'.
        windows: The test windows that hold any labels.
    """

    def __init__(self, examples: Examples, job: FitJob) -> None:
        self._settings, self._classes, self._days = job.fit, job.classes, job.validation_days
        parts = [each.y[each.y != UNLABELLED] for each in examples.test]
        self._row_labels = np.concatenate([np.empty(0, np.int8), *parts])
        if len(np.unique(self._row_labels)) < 2:
            raise ConfigError(
                f"After the split {examples.split}, the test's labels are not of two classes. "
                "Choose a smaller --split."
            )
        windows = np.repeat(examples.windows[-len(parts) :], list(map(len, parts)))
        distinct, self._window = np.unique(windows, return_inverse=True)
        self.windows: list[int] = distinct.tolist()

        # Pooling turns values by row into values by account. Groups are resampled whole.
        self._pool_validation = self._pool_test = _identity
        self._group = self._window
        if examples.accounts is not None:
            test = zip(examples.accounts["test"], examples.test, strict=True)
            tested = Accounts([keys[each.y[each.scored] != UNLABELLED] for keys, each in test])
            self._pool_validation = Accounts(examples.accounts["validation"]).highest
            self._pool_test, self._group = tested.highest, tested.groups(_ACCOUNT_GROUPS)
        validation_labels = np.concatenate([each.y[each.scored] for each in examples.validation])
        self._validation_labels = self._pool_validation(validation_labels)
        self.labels = self._pool_test(self._row_labels)
        amounts = np.concatenate([each.at_stake[each.scored] for each in examples.validation])
        self._validation_amounts = self._pool_validation(amounts)
        amounts = np.concatenate([each.at_stake[each.y != UNLABELLED] for each in examples.test])
        self._amounts = amounts if amounts.any() else None

    def trial(self, logits: _Logits | None) -> Trial:
        """Measure a model by its logits.

        None stands for the constant baseline. With two classes it gives every row validation's
        illicit rate as its score, and with more it predicts validation's commonest class.
        """
        known = self._validation_labels[self._validation_labels != UNLABELLED]
        if self._classes > 2:
            answers = logits.test.argmax(1) if logits else np.bincount(known).argmax()
            return self._accuracy(answers == self.labels, logits.filters if logits else None)
        if logits is None:
            return self._ranking(np.full(len(self._row_labels), known.mean()), 0.5, None)
        point = self.operating_point(logits)
        return self._ranking(point.probabilities(logits.test), point.threshold, logits.filters)

    def outcomes(self, *moments: _Logits | None) -> dict[str, Tally]:
        """What became of the frauds, given the logits at arrival, at the close and as revised."""
        is_fraud, flagged = self.labels == 1, []
        for logits in moments:
            flagged.append(np.zeros(len(is_fraud), bool))
            if logits:
                point = self.operating_point(logits)
                flagged[-1] = point.probabilities(logits.test) >= point.threshold
        amounts = np.zeros(len(is_fraud)) if self._amounts is None else self._amounts
        return tally(outcomes_of(*flagged)[is_fraud], amounts[is_fraud])

    def operating_point(self, logits: _Logits) -> OperatingPoint:
        """A model's calibration and threshold, from validation."""
        return OperatingPoint.fit(
            self._validation_labels,
            self._pool_validation(logits.validation),
            self._settings.targets,
            self._validation_amounts,
            self._days,
        )

    def _ranking(
        self, scores: NDArray[Any], threshold: float, filters: NDArray[Any] | None
    ) -> Trial:
        starts = np.flatnonzero(np.diff(self._window)) + 1
        parts = zip(np.split(self._row_labels, starts), np.split(scores, starts), strict=True)
        by_window = [pr_auc(labels, part) if labels.any() else np.nan for labels, part in parts]
        scores = self._pool_test(scores)
        ranking = Ranking(
            self.labels, scores, threshold, self._settings.alert_budget, self._amounts
        )
        precision, recall, _ = precision_recall_curve(self.labels, scores, drop_intermediate=True)
        return Trial(
            measure=lambda repeats: ranking.measure(repeats[self._group]),
            by_window=np.array(by_window),
            curve=(recall[:-1], precision[:-1]),
            filters=filters,
        )

    def _accuracy(self, right: NDArray[np.bool_], filters: NDArray[Any] | None) -> Trial:
        rows, hits = np.bincount(self._window), np.bincount(self._window, right)
        return Trial(
            measure=lambda repeats: {"micro_f1": float(repeats @ hits / (repeats @ rows))},
            by_window=hits / rows,
            filters=filters,
        )
