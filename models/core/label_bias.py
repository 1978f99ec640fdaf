"""Detects labels that are a biased sample of the rows, and corrects for them.

Chargebacks and analysts' verdicts label frauds and what looked like fraud. A model that learns
from those rows alone has never seen an ordinary row, and alerts on most of the stream. No
calibration can repair that, since the ranking itself is wrong. Fraud is rare, so the correction is
to presume unlabelled rows licit: that is wrong only for the few frauds that nobody reported.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from .errors import ModelError
from .scorer import FitJob
from .settings import Task
from .snapshot import UNLABELLED, Example, LabelCounts, Rows

log = logging.getLogger(__name__)

# Illicit shares: the most that a stream plausibly has, and a gap that no fair sample shows.
_PLAUSIBLE_BASE_RATE, _MAX_RATE_GAP = 0.05, 0.2
_SAMPLE_PAIRS = 2_000
# Two samples differ if a classifier's ROC-AUC is this high, and so many standard errors above ½.
_MIN_AUC, _MIN_Z = 0.6, 4.0


@dataclass(frozen=True, slots=True)
class CorrectedLabels:
    """The result of `correct_labels`.

    Attributes:
        job: The job to fit.
        labelled_share: The share of validation rows that have a label of their own.
        presumed_licit: Whether the other validation rows count as licit in `job`.
        presumed_in_training: The same for the training rows.
    """

    job: FitJob
    labelled_share: float
    presumed_licit: bool
    presumed_in_training: bool

    def applied_to(self, job: FitJob) -> "CorrectedLabels":
        """The same correction of another job on the same edges, such as with other features."""
        if self.presumed_in_training:
            job = replace(job, train=PresumedLicit(job.train))
        if self.presumed_licit:
            job = replace(job, validation=PresumedLicit(job.validation))
        return replace(self, job=job)

    @property
    def figures(self) -> dict[str, float]:
        """What `OperatingPoint.validation` records of this."""
        return {"labelled_share": self.labelled_share, "presumed_licit": float(self.presumed_licit)}


def correct_labels(job: FitJob, *, presumed: bool = False) -> CorrectedLabels:
    """Presume unlabelled rows licit where the labels are biased, and log a warning that says so.

    Training and validation are judged apart, since a fully labelled export may be followed by live
    windows that have only verdicts. Raises `ModelError` if either is left with one class.

    `presumed` says that the job's unlabelled rows have been made licit already.
    """
    if job.task == "node":
        job = _presume_cleared_licit(job)
    train, validation = (LabelCounts.of(part, job.classes) for part in (job.train, job.validation))
    biased_train = biased_validation = False
    if job.classes == 2:
        biased_train = _is_biased(job.train, train, job.task)
        if biased_train and validation.has_few_licit:
            biased_validation = True
        # Labels that are merely late leave validation few, but with about training's base rate.
        elif biased_train or validation.base_rate > 2 * train.base_rate:
            biased_validation = _is_biased(job.validation, validation, job.task)

    _require_two_classes("training", train, presumed=biased_train)
    _require_two_classes("validation", validation, presumed=biased_validation)
    if biased_train:
        _warn("training", train)
    elif biased_validation:
        _warn("validation", validation)
    corrected = CorrectedLabels(job, validation.labelled_share, biased_validation, biased_train)
    return replace(corrected.applied_to(job), presumed_licit=presumed or biased_validation)


class PresumedLicit(Sequence[Example]):
    """A view of examples in which rows with missing labels are licit: all, or `only_cleared`."""

    def __init__(self, examples: Sequence[Example], *, only_cleared: bool = False) -> None:
        self._examples, self._only_cleared = examples, only_cleared

    def __len__(self) -> int:
        return len(self._examples)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> "PresumedLicit": ...
    def __getitem__(self, index: int | slice) -> "Example | PresumedLicit":
        if isinstance(index, slice):
            return PresumedLicit(self._examples[index], only_cleared=self._only_cleared)
        example = self._examples[index]
        presumed = example.missing & _cleared(example) if self._only_cleared else example.missing
        return replace(example, y=np.where(presumed, np.int8(0), example.y))


def _cleared(example: Example) -> NDArray[np.bool_]:
    return np.zeros(len(example.y), np.bool_) if example.cleared is None else example.cleared


def _presume_cleared_licit(job: FitJob) -> FitJob:
    """If any cleared account has gone bad, presume the other cleared accounts licit.

    A cleared account is seldom labelled again unless it goes bad. From the labelled rows alone, a
    model would learn that a clearance is a sure sign of fraud.
    """
    gone_bad = missing = 0
    for example in chain(job.train, job.validation):
        gone_bad += int((example.y[_cleared(example)] == 1).sum())
        missing += int(example.missing[_cleared(example)].sum())
    if not (gone_bad and missing):
        return job
    log.info("Some cleared accounts went bad, so the others are presumed licit in this fit.")
    return replace(
        job,
        train=PresumedLicit(job.train, only_cleared=True),
        validation=PresumedLicit(job.validation, only_cleared=True),
    )


def _is_biased(examples: Sequence[Example], counts: LabelCounts, task: Task) -> bool:
    """Whether most rows have no label, and the labelled rows give a false picture of fraud in them.

    A small forest is fitted to the labels, and estimates the illicit share of the unlabelled rows.
    For a fair sample that is about the labels' own share. A wide gap settles the matter. A narrow
    one counts only if the labelled rows also differ from the rest, as a random sample's do not.
    """
    if not 0 < counts.labelled < counts.missing:
        return False
    labelled, labels, unlabelled = _matched_sample(examples, task, counts.labelled)
    if not len(labels):  # each window is labelled wholly or not at all
        return False
    observed, implied = labels.mean(), _forest().fit(labelled, labels).predict(unlabelled).mean()
    if implied > 0.5 or abs(observed - implied) > _MAX_RATE_GAP:
        return True
    if not counts.has_few_licit:
        return False
    if task == "node":
        # An account recurs from window to window, and a classifier would learn to recognise it.
        fullest = max(examples, key=_pairs_in)
        labelled, _, unlabelled = _matched_sample([fullest], task, _pairs_in(fullest))
    if not _can_tell_apart(labelled, unlabelled):
        return False
    lower, higher = sorted((observed, implied))
    if higher > min(2 * lower, _PLAUSIBLE_BASE_RATE):
        return True
    # Only warn: if the labels cover one segment, presuming the rest licit would hide their frauds.
    log.warning(
        "Only %.1f%% of the rows have a label, and those rows are unlike the rest, so scores for "
        "the rest may be wrong. If the labels are chargebacks or verdicts on alerts, set "
        'labels.unlabelled = "licit", and labels.mature_after to the time that frauds take to be '
        "reported.",
        100 * counts.labelled_share,
    )
    return False


def _pairs_in(example: Example) -> int:
    return int(min((example.y != UNLABELLED).sum(), example.missing.sum()))


def _matched_sample(
    examples: Iterable[Example], task: Task, total: int
) -> tuple[Rows, NDArray[np.int8], Rows]:
    """Some of the `total` labelled rows, their labels, and as many unlabelled rows.

    Each window gives equally many of both, so that drift over time is not taken for bias.
    """
    rng, share = np.random.default_rng(0), min(_SAMPLE_PAIRS / total, 1)
    labelled, labels, unlabelled = [], [], []
    for example in examples:
        count = rng.binomial(_pairs_in(example), share)
        known = rng.choice(np.flatnonzero(example.y != UNLABELLED), count, replace=False)
        missing = rng.choice(np.flatnonzero(example.missing), count, replace=False)
        labelled.append(example.snapshot.rows(task, known))
        labels.append(example.y[known])
        unlabelled.append(example.snapshot.rows(task, missing))
    return _finite(labelled), np.concatenate(labels), _finite(unlabelled)


def _finite(parts: list[Rows]) -> Rows:
    """Rows as scikit-learn takes them: with no NaN, and small enough to sum."""
    return np.nan_to_num(np.concatenate(parts), nan=-1e18).clip(-1e18, 1e18)


def _can_tell_apart(one: Rows, other: Rows) -> bool:
    """A classifier two-sample test of two samples of one size, on out-of-bag predictions."""
    standard_error = np.sqrt(1 / (6 * len(one)))  # of the ROC-AUC, if they do not differ
    needed = max(_MIN_AUC, 0.5 + _MIN_Z * standard_error)
    if needed >= 1:
        return False
    from sklearn.metrics import roc_auc_score

    sample = np.repeat([1, 0], len(one))
    forest = _forest(oob_score=True).fit(np.concatenate([one, other]), sample)
    return bool(roc_auc_score(sample, forest.oob_prediction_) > needed)


def _forest(oob_score: bool = False) -> Any:
    from sklearn.ensemble import RandomForestRegressor  # only training should wait for it

    return RandomForestRegressor(
        50, max_depth=6, min_samples_leaf=3, max_features=0.2, oob_score=oob_score, random_state=0
    )


def _require_two_classes(part: str, counts: LabelCounts, *, presumed: bool) -> None:
    by_class = counts.by_class.tolist()
    if presumed:
        by_class[0] += counts.missing
    if np.count_nonzero(by_class) >= 2:
        return
    held = sum(by_class)
    if len(by_class) == 2:
        held = f"{by_class[1]} illicit and {counts.by_class[0]} licit"
    raise ModelError(
        f"The {part} windows hold {held} labels, and need two classes. "
        "Only labels known by the end of the next window after validation count, so if "
        "labels come late, give --split more windows to validate on."
    )


def _warn(part: str, counts: LabelCounts) -> None:
    log.warning(
        "Only %.1f%% of the %s rows have a label, %.0f%% of those are illicit, and they are no "
        "fair sample of the rest, as with chargebacks and verdicts on alerts. So unlabelled rows "
        "are presumed licit, in this fit and in the model's figures.",
        100 * counts.labelled_share,
        part,
        100 * counts.base_rate,
    )
