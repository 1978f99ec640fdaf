"""Trains a second stage, and replays first scores through the suspect graph to measure one."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ....models.core import UNLABELLED, Example, FitJob, OperatingPoint, Rows, State
from ....models.scorers import (
    BlendedCorrector,
    Calibration,
    Correcting,
    Lesson,
    SecondStage,
    out_of_fold_logits,
)
from ...config import Config, SuspectLimits
from ...state import Positions, Records
from ...suspects import (
    Evidence,
    Look,
    Reviser,
    SuspectGraph,
    Suspicion,
    has_confirmed_account,
    look,
)

log = logging.getLogger(__name__)

Scores = NDArray[np.float64]

FEWEST_FRAUDS = 200  # in the training windows, below which a model has one stage
_MOST_LESSONS, _MOST_PAYMENTS = 600, 4_000  # the second is of one lesson
_LATER_WEIGHT = 3  # of all the later looks at a payment together, against that at its close

# `first` is a logit.
_CORRECTION = np.dtype([("row", "i8"), ("first", "f8"), ("correction", "f8"), ("is_later", "?")])


@dataclass(slots=True)
class LookReplay:
    """Takes examples' first scores through each shard's suspect graph, as the engine would.

    Unlike the engine, it recalls no payment of an account that has just been confirmed.

    Attributes:
        over: The second stage's.
        reviser: Without one, no score is corrected.
        revises: Whether earlier payments are looked at again.
        count: The rows that have been replayed. Each is known by its number among them.
    """

    config: Config
    limits: SuspectLimits
    over: int
    reviser: Reviser | None = None
    revises: bool = True
    count: int = 0
    _shards: dict[int, tuple[SuspectGraph, Positions, State]] = field(default_factory=dict)
    _closed: dict[int, SuspectGraph] = field(default_factory=dict)  # as whole windows left them

    def begin(self, shard: int, graph: SuspectGraph) -> None:
        """Start a shard from a graph, whose suspects are none of the replay's rows."""
        self._shards[shard] = graph, np.full(len(graph), -1), {}
        self._closed[shard] = graph

    def at_arrival(self, shard: int, evidence: Evidence) -> Rows:
        """The suspicion that the payments of the next example found as they arrived."""
        graph, payments = self._closed.get(shard) or SuspectGraph(self.limits), evidence.payments
        fields = (payments[name] for name in ("src", "dst", "time", "amount"))
        return Suspicion(graph, self.config.axis.day).found_by(*fields)

    def fork(self, reviser: Reviser | None = None) -> "LookReplay":
        """A copy that numbers rows from 0 again. Those before have negative numbers."""
        shards = {n: (graph, rows - self.count, {}) for n, (graph, rows, _) in self._shards.items()}
        return replace(self, reviser=reviser, revises=True, count=0, _shards=shards, _closed={})

    def step(self, shard: int, evidence: Evidence, first: Scores) -> tuple[Look, Positions]:
        """Take in one example. Return the look, and the row of each of its graph's records."""
        blank = SuspectGraph(self.limits), np.empty(0, np.int64), {}
        graph, rows, state = self._shards.get(shard, blank)
        chosen = graph.choose(evidence.window, first, has_confirmed_account(evidence.payments))
        history, revises = self.config.history_config, self.revises and evidence.ends_window
        brought = evidence.of_suspects(chosen, first[chosen])
        seen = look(graph, brought, history, self.over, revises=revises)
        seen = seen.corrected(self.reviser, state) if self.reviser else seen
        rows = np.append(rows, self.count + chosen)
        rows, self.count = rows[len(rows) - len(seen.graph) :], self.count + len(first)
        self._shards[shard] = seen.graph, rows, seen.state if evidence.ends_window else state
        if evidence.ends_window:
            self._closed[shard] = seen.graph
        return seen, rows

    def scores(self, shard: int, evidence: Evidence, first: Scores) -> Scores:
        """Take in one example, and return its scores as its window closes."""
        scores, start = first.copy(), self.count
        seen, rows = self.step(shard, evidence, first)
        scores[rows[seen.own] - start] = seen.graph.records["score"][seen.own]
        return scores


class SecondStageTraining:
    """Trains second stages on a job's training windows, and judges them on its validation.

    Args:
        job: Its labels have been corrected, and its examples are of consecutive windows.
        evidence: That of each of the job's examples, and then of those `following`.
        following: Any windows after validation, whose labels are not read. In them the rows of a
            short validation are revised as they would be in service.
    """

    def __init__(
        self,
        job: FitJob,
        evidence: Sequence[Evidence],
        config: Config,
        following: Sequence[Example] = (),
    ) -> None:
        assert config.suspect_limits
        self._job, self._evidence, self._following = job, evidence, following
        self._replay = LookReplay(config, config.suspect_limits, config.suspect_limits.over)
        self._out_of_fold = list(map(expit, out_of_fold_logits(job.train, job.fit.seed)))
        self.lessons = list(self._lessons())

    @classmethod
    def of(
        cls,
        job: FitJob,
        evidence: Sequence[Evidence],
        config: Config,
        following: Sequence[Example] = (),
    ) -> "SecondStageTraining | None":
        """None if the stream wants no second stage, or the job has too few frauds for one."""
        if not (config.suspect_limits and config.lookback.second_stage) or job.classes != 2:
            return None
        frauds = [int((each.y == 1).sum()) for each in job.train]
        # Each period that is held out needs frauds, and so do the others.
        if sum(frauds) < max(FEWEST_FRAUDS, 3 * max(frauds)):
            log.info("With %d frauds to train on, the model gets no second stage", sum(frauds))
            return None
        log.info("Fitting the second stage")
        training = cls(job, evidence, config, following)
        return training if any(each.y.any() for each in training.lessons) else None

    @cached_property
    def corrector(self) -> BlendedCorrector:
        return BlendedCorrector.fit(self.lessons, self._job.fit.seed)

    def after_training(self, reviser: Reviser | None = None) -> LookReplay:
        """A replay that stands before the first validation window."""
        return self._replay.fork(reviser)

    def at_arrival(self, first: Sequence[Scores]) -> Iterator[Rows]:
        """The suspicion that each example's payments found as they arrived, from the first on.

        Args:
            first: The first scores of the examples after the training windows.
        """
        replay = LookReplay(self._replay.config, self._replay.limits, over=0)
        shards = chain((each.shard for each in self._job.every_example), self._later_shards)
        for shard, evidence, scores in zip(
            shards, self._evidence, chain(self._out_of_fold, first), strict=False
        ):
            yield replay.at_arrival(shard, evidence)
            replay.step(shard, evidence, scores)

    @property
    def _later_shards(self) -> Iterator[int]:
        """Those of the examples `following`. Any after those are a test's, which has one shard."""
        return chain((each.shard for each in self._following), repeat(0))

    def calibrated(
        self, corrector: Correcting, point: OperatingPoint, first: Sequence[Scores]
    ) -> tuple[OperatingPoint, SecondStage | None]:
        """A second stage, if it helps, and the first stage's operating point with its thresholds.

        Args:
            first: The first stage's scores of each example after the training windows.
        """
        job, found = self._job, self._corrections(corrector, first)
        labels = np.concatenate([each.y for each in job.validation])
        found = found.compress((found["row"] >= 0) & (found["row"] < len(labels)))
        calibrations, by_moment = [], [np.concatenate(first)[: len(labels)] for _ in range(2)]
        for is_later in (False, True):  # `by_moment` has the scores at the close, and the highest
            own = found.compress(found["is_later"] == is_later)
            known = own.compress(labels[own["row"]] != UNLABELLED)
            fitted = Calibration.fit(labels[known["row"]], known["first"], known["correction"])
            calibrations.append(fitted)
            corrected = expit(own["first"] + fitted.applied_to(own["correction"]))
            if fitted.slope and is_later:
                np.maximum.at(by_moment[1], own["row"], corrected)
            elif fitted.slope:
                by_moment[0][own["row"]] = by_moment[1][own["row"]] = corrected
        if not any(each.slope for each in calibrations):
            log.info("A second stage ranks validation no better, so the model has one stage")
            return point, None

        amounts = np.concatenate([each.at_stake for each in job.validation])
        figures = point.validation | {"first_stage_pr_auc": point.validation["pr_auc"]}
        at_close, highest = (
            each.measured_on(labels, scores, job.fit.targets, amounts, job.validation_days)
            for each, scores in zip(
                (replace(point, validation=figures), OperatingPoint(1, 0, 1, {})),
                by_moment,
                strict=True,
            )
        )
        stage = SecondStage(corrector, self._replay.over, calibrations[0], calibrations[1], highest)
        return stage.sharing_budget(at_close), stage

    def _corrections(self, corrector: Correcting, first: Sequence[Scores]) -> Records:
        """A `_CORRECTION` for each look at each suspect after training."""
        job, replay, found = self._job, self.after_training(), [np.empty(0, _CORRECTION)]
        states: dict[int, State] = {}
        examples = chain(job.validation, self._following)
        windows = zip(examples, self._evidence[len(job.train) :], first, strict=False)
        for example, evidence, scores in windows:
            seen, rows = replay.step(example.shard, evidence, scores)
            if seen.index and len(scored := seen.scored):
                own, state = np.empty(len(scored), _CORRECTION), states.get(example.shard, {})
                own["correction"], state = corrector.corrections(seen.index.around(scored), state)
                if example.ends_window:
                    states[example.shard] = state
                own["row"], own["first"] = rows[scored], seen.first_logits(scored)
                own["is_later"] = np.arange(len(scored)) < len(seen.due)
                found.append(own)
        return np.concatenate(found)

    def _lessons(self) -> Iterator[Lesson]:
        """A sample of the looks at the training windows, on first scores that are out of fold."""
        train, replay, limits = self._job.train, self._replay, self._replay.limits
        labels = np.concatenate([each.y for each in train])
        rng, stride = np.random.default_rng(self._job.fit.seed), -(-len(train) // _MOST_LESSONS)
        later_weight = min(_LATER_WEIGHT * limits.period / limits.over, 1)
        for n, (example, evidence, first) in enumerate(
            zip(train, self._evidence, self._out_of_fold, strict=False)
        ):
            replay.revises = n % stride == 0
            seen, rows = replay.step(example.shard, evidence, first)
            if n % stride or not seen.index:
                continue
            scored = seen.scored[labels[rows[seen.scored]] != UNLABELLED]
            y, records = labels[rows[scored]], seen.graph.records.take(scored)
            # Most suspects are licit and barely suspect, and few of those need be seen.
            shares = np.where(y == 1, 1, np.clip(5 * records["first"], 0.05, 1))
            shares *= min(_MOST_PAYMENTS / max(shares.sum(), 1), 1)
            weights = np.where(records["window"] < evidence.window, later_weight, 1) / shares
            if len(kept := np.flatnonzero(rng.random(len(shares)) < shares)):
                columns = (seen.first_logits(scored), y, weights)
                around = seen.index.around(scored[kept])
                yield Lesson(around, *(each[kept].astype(np.float32) for each in columns))
