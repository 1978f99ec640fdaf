"""Fits all the parts of a model, in the order in which they need one another."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ....models.core import CorrectedLabels, DiskDataset, Example, Network, OnEpoch
from ....models.scorers import ARRIVAL, Detector, Pooling, SecondStage, Validated
from ...config import Config
from ...features import arrival_set_for
from ...suspects import Evidence
from .second_stage import Scores, SecondStageTraining

log = logging.getLogger(__name__)


class ArrivalRows(NamedTuple):
    """A job's examples with the arrival model's features. All are views of one dataset.

    Attributes:
        every: One for each piece of the job's evidence. Their suspicion is written into them.
    """

    train: Sequence[Example]
    validation: Sequence[Example]
    every: DiskDataset[Example]


class Candidate(NamedTuple):
    """A window's model that has been fitted on the training windows alone.

    Attributes:
        first: Its first scores of each example after those.
    """

    validated: Validated
    second_stage: SecondStage | None
    first: Sequence[Scores]

    @property
    def pr_auc(self) -> float:
        return self.validated.detector.operating_point.validation["pr_auc"]


class Fitted(NamedTuple):
    """The parts of a `Model`, and whether its arrival model reads suspicion."""

    detector: Detector
    second_stage: SecondStage | None
    arrival: Detector | None
    reads_suspicion: bool


@dataclass(frozen=True)
class ModelFitting:
    """Fits candidates on the training windows, and then finishes one of them.

    Attributes:
        corrected: The job of the first stage.
        evidence: That of `every_window` for training, then of validation, then of `following`.
        every_window: Where the job trains on a sample of the training windows, all of them.
        following: See `SecondStageTraining`.
        pool: See `Detector.fit`.
    """

    corrected: CorrectedLabels
    config: Config
    evidence: Sequence[Evidence] = ()
    arrival: ArrivalRows | None = None
    every_window: Sequence[Example] | None = None
    following: Sequence[Example] = ()
    pool: Pooling | None = None

    @cached_property
    def second_stages(self) -> SecondStageTraining | None:
        job = self.corrected.job
        if self.every_window is not None:  # the suspect graph needs them all
            job = self.corrected.applied_to(replace(job, train=self.every_window)).job
        return SecondStageTraining.of(job, self.evidence, self.config, self.following)

    def candidate(self, on_epoch: OnEpoch, start: Network[Example] | None = None) -> Candidate:
        job = replace(self.corrected.job, on_epoch=on_epoch, start=start)
        validated = Validated.fit(replace(self.corrected, job=job), self.pool, self.following)
        if not (training := self.second_stages):
            return Candidate(validated, None, ())
        point = validated.detector.operating_point
        first = list(map(point.probabilities, validated.logits))
        point, stage = training.calibrated(training.corrector, point, first)
        return Candidate(validated.at(point), stage, first)

    def finish(self, candidate: Candidate) -> Fitted:
        """Add the arrival model, and fit both again with the validation windows."""
        detector, arrival = candidate.validated.refitted(), None
        reads_suspicion = self.write_suspicion(candidate.first)
        if self.arrival:
            log.info("Fitting the arrival model")
            arrival = Validated.fit(self.arrival_job()).refitted()
        return Fitted(detector, candidate.second_stage, arrival, reads_suspicion)

    def write_suspicion(self, first: Sequence[Scores]) -> bool:
        """Give the arrival examples their suspicion, and say whether there is any to give.

        Args:
            first: The first scores of the examples after the training windows.
        """
        feature_set, training = arrival_set_for(self.config), self.second_stages
        if not (self.arrival and training and feature_set and feature_set.suspicion_columns):
            return False
        examples = self.arrival.every
        for n, found in enumerate(training.at_arrival(first)):
            example = examples[n]
            snapshot = feature_set.with_suspicion(example.snapshot, found)
            examples[n] = replace(example, snapshot=snapshot)
        return True

    def arrival_job(self) -> CorrectedLabels:
        """The job of the arrival model, on the same labels."""
        assert self.arrival
        of_window = self.corrected.job
        job = replace(of_window, train=self.arrival.train, validation=self.arrival.validation)
        fit = replace(of_window.fit, scorer=ARRIVAL)
        return self.corrected.applied_to(replace(job, fit=fit, trees=self.config.arrival))
