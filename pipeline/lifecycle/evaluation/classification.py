"""Fits and tests each model of an evaluation of edge or node classification."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.metrics import precision_recall_curve

from ....models.core import (
    SCORERS,
    UNLABELLED,
    FitJob,
    OperatingPoint,
    PresumedLicit,
    Ranking,
    Scorer,
    correct_labels,
    pr_auc,
    score_sequence,
)
from ....models.deft import filters_in
from ....models.scorers import ARRIVAL, BASELINE_ENCODERS, blend, fit_scorer
from ....streams.errors import ConfigError
from ....streams.windowing import Source
from ...config import Config
from ..training import (
    Accounts,
    Examples,
    RecordedTrainingSource,
    SecondStageTraining,
    arrival_job,
    job_for,
    prepare,
)
from .plan import EvaluationPlan, UsersColumn
from .results import Trial, Trials
from .second_stage import corrected_scores

_SUMMED = "summed-scores"  # a baseline for the second stage, on the same first stage
MODELS = (*sorted(SCORERS), *BASELINE_ENCODERS, _SUMMED, "constant")

_ACCOUNT_GROUPS = 200


@dataclass(frozen=True, slots=True)
class _Logits:
    """A model's logits for all validation rows and the labelled test rows, and its filters.

    `by_example` has those of all rows, for each example of validation and of the test.
    """

    validation: NDArray[Any]
    test: NDArray[Any]
    filters: NDArray[Any] | None = None
    by_example: Sequence[NDArray[Any]] = ()


def run_trials(source: Source, config: Config, plan: EvaluationPlan, folder: Path) -> Trials:
    """Fit each of the plan's models with each seed, and measure it on the test windows."""
    examples = prepare(RecordedTrainingSource(source, config.spec), config, folder, test=True)
    job = job_for(examples.train, examples.validation, examples.validated, config)
    job = replace(job, on_epoch=plan.on_epoch, classes=source.classes)
    corrected = correct_labels(job, presumed=config.labels.presumes_licit)
    job = corrected.job
    # Where validation counts unlabelled rows as licit, to undo biased labels, so must the test.
    if corrected.presumed_licit:
        examples = replace(_presumed_licit(examples), validation=job.validation)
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
        fitted = dict(_fit_all(plan, seeded, examples))
        if (first := fitted[plan.models[0]]) and (
            training := SecondStageTraining.of(seeded, examples.evidence, config)
        ):
            fitted |= _with_second_stages(training, first, plan, seeded, examples, config)
        for name, logits in fitted.items():
            trials.by_model.setdefault(name, []).append(test_set.trial(logits))
        if binary and (rows := examples.arrival):
            plan.on_start(ARRIVAL, seed)
            at_arrival = arrival_job(
                replace(corrected, job=seeded), rows.train, rows.validation, config
            )
            logits = _predict(fit_scorer(ARRIVAL, at_arrival.job), replace(rows, train=[]))
            trials.by_model.setdefault(ARRIVAL, []).append(test_set.trial(logits))
    if plan.compare:
        trial = test_set.trial(_from_column(plan.compare, config, examples))
        trials.by_model[plan.compare.label] = [trial] * len(plan.seeds)
    return trials


def _with_second_stages(
    training: SecondStageTraining,
    first: _Logits,
    plan: EvaluationPlan,
    job: FitJob,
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
    for names, corrector in correctors.items():
        by_moment = corrected_scores(training, corrector, first.by_example, job, examples, after)
        for name, scores in zip(names[: 1 + bool(after)], by_moment, strict=False):
            logits = logit(scores.clip(1e-300, 1 - 1e-16))
            validation, test = np.split(logits, [len(first.validation)])
            found[name] = _Logits(validation, test[is_known], first.filters)
    return found


def _presumed_licit(examples: Examples) -> Examples:
    return replace(
        examples,
        validation=PresumedLicit(examples.validation),
        test=PresumedLicit(examples.test),
        arrival=examples.arrival and _presumed_licit(examples.arrival),
    )


def _from_column(column: UsersColumn, config: Config, examples: Examples) -> _Logits:
    """A column of the user's own as logits, to be calibrated and measured like a model's."""
    values = column.logits(config, examples.windows[len(examples.train) :])
    validation, test = np.split(values, [sum(len(each.y) for each in examples.validation)])
    return _Logits(validation, test[np.concatenate([e.y for e in examples.test]) != UNLABELLED])


def _fit_all(
    plan: EvaluationPlan, job: FitJob, examples: Examples
) -> Iterator[tuple[str, _Logits | None]]:
    """Each model's name and logits. The blend reuses its parts, which would come out the same."""
    fitted: dict[str, _Logits] = {}

    def logits_of(name: str) -> _Logits:
        if name == "deft+trees":
            deft, trees = logits_of("deft"), logits_of("trees")
            return _Logits(
                blend(deft.validation, trees.validation),
                blend(deft.test, trees.test),
                deft.filters,
                list(map(blend, deft.by_example, trees.by_example)),
            )
        if name not in fitted:
            plan.on_start(name, job.fit.seed)
            fitted[name] = _predict(fit_scorer(name, job), examples)
        return fitted[name]

    for name in (each for each in plan.models if each != _SUMMED):
        yield name, None if name == "constant" else logits_of(name)


def _predict(scorer: Scorer, examples: Examples) -> _Logits:
    train, validation = len(examples.train), len(examples.validation)
    kept, every, filters = [], [], []
    for n, (example, logits, state) in enumerate(
        score_sequence(scorer, chain(examples.train, examples.validation, examples.test))
    ):
        filters.append(filters_in(state))
        if n >= train:
            every.append(logits)
            kept.append(
                logits[example.scored if n < train + validation else example.y != UNLABELLED]
            )
    return _Logits(
        validation=np.concatenate(kept[:validation]),
        test=np.concatenate(kept[validation:]),
        filters=np.array(filters) if filters[0] else None,
        by_example=every,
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
        point = OperatingPoint.fit(
            self._validation_labels,
            self._pool_validation(logits.validation),
            self._settings.targets,
            self._validation_amounts,
            self._days,
        )
        return self._ranking(point.probabilities(logits.test), point.threshold, logits.filters)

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
