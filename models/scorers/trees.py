"""The scorers `trees`, gradient boosting on DEFT's features, and `deft+trees`, an ensemble."""

import logging
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import xgboost
from numpy.typing import NDArray
from xgboost.callback import TrainingCallback

from ..core import UNLABELLED, Example, FitJob, GraphSnapshot, LabelCounts, Rows, State
from ..deft import Classifier
from .deft import DeftScorer

log = logging.getLogger(__name__)

_PROGRESS_EVERY_S = 10
_CELLS_PER_BATCH = 1 << 24
_CELLS_IN_MEMORY = 1 << 29  # of two bytes at most. More are kept on disk, at under half the speed.
_ROWS_OF_A_TREE = 0.8  # the share of rows that it sees


@dataclass(frozen=True)
class TreeScorer:
    """XGBoost as a `Scorer`. An edge's row holds its own features and those of both its ends."""

    booster: xgboost.Booster

    @classmethod
    def fit(cls, job: FitJob) -> Self:
        return cls._grown(job, job.train, job.validation, job.trees.rounds)

    def refit(self, job: FitJob) -> Self:
        return self._grown(job, job.every_example, (), self.booster.num_boosted_rounds())

    @classmethod
    def _grown(
        cls, job: FitJob, train: Sequence[Example], validation: Sequence[Example], rounds: int
    ) -> Self:
        """With no `validation` to stop by, all the rounds are kept."""
        settings = job.trees
        objective = (
            {"objective": "binary:logistic", "eval_metric": "aucpr"}
            if job.classes == 2
            else {"objective": "multi:softprob", "eval_metric": "merror", "num_class": job.classes}
        )
        parameters = objective | {
            "max_depth": settings.depth,
            "eta": settings.learning_rate,
            "subsample": _ROWS_OF_A_TREE,
            "colsample_bynode": settings.FEATURES_OF_A_SPLIT,
            "min_child_weight": settings.least_weight,
            "colsample_bytree": settings.FEATURES_OF_A_TREE,
            "seed": job.fit.seed,
        }
        with tempfile.TemporaryDirectory(prefix="deftstream-") as cache:
            rows = _matrix(train, job, licit_share(job.train, job), f"{cache}/train")
            evals = []
            if validation:
                share = licit_share(validation, job)
                evals = [
                    (_matrix(validation, job, share, f"{cache}/validation", rows), "validation")
                ]
            booster = xgboost.train(
                parameters,
                rows,
                rounds,
                evals=evals,
                early_stopping_rounds=settings.patience if evals else None,
                verbose_eval=False,
                callbacks=[_Progress()],
            )
            best = booster[: booster.best_iteration + 1 if evals else rounds]
            del booster, rows, evals  # which hold the cache's files
        best.set_attr(task=job.task)
        return cls(best)

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        return cls(
            xgboost.Booster(model_file=bytearray((folder / "trees.json").read_bytes() or b" "))
        )

    def save(self, folder: Path, **numbers: float) -> None:
        """Any `numbers` become attributes of the booster, for a scorer that it is part of."""
        booster = self.booster.copy()
        booster.set_attr(**{name: repr(float(value)) for name, value in numbers.items()})
        (folder / "trees.json").write_bytes(booster.save_raw("json"))

    @property
    def network(self) -> None:
        return None

    def logits(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        return self.logits_at(snapshot, slice(None)), state

    def logits_at(
        self, snapshot: GraphSnapshot, which: NDArray[np.int64] | slice
    ) -> NDArray[np.float32]:
        """The logits of some of a snapshot's edges or nodes."""
        rows = snapshot.rows("edge" if self.booster.attr("task") == "edge" else "node", which)
        if not len(rows):
            return np.empty(0, np.float32)
        return self.booster.inplace_predict(rows, predict_type="margin")

    def evolve(self, snapshot: GraphSnapshot, state: State) -> State:
        return state

    def contributions(self, rows: Rows, typical: Rows, state: State, gap: int) -> Rows:
        """XGBoost's approximate contributions, which are far quicker than Shapley values."""
        matrix = xgboost.DMatrix(rows)
        return self.booster.predict(matrix, pred_contribs=True, approx_contribs=True)[:, :-1]


class _Progress(TrainingCallback):
    """Says now and then how far a long fit has come."""

    def __init__(self) -> None:
        self._said_s = time.monotonic()

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if time.monotonic() - self._said_s > _PROGRESS_EVERY_S:
            self._said_s = time.monotonic()
            judged = evals_log.get("validation", {}).get("aucpr")
            log.info("Tree %d%s", epoch + 1, f": validation {judged[-1]:.3f}" if judged else "")
        return False


def licit_share(examples: Sequence[Example], job: FitJob) -> float:
    """The share of licit rows to sample. That shifts the logits, which calibration undoes."""
    if job.classes != 2:
        return 1
    return job.trees.MAX_LICIT / max(int(LabelCounts.of(examples).by_class[0]), 1)


def labelled_rows(
    examples: Sequence[Example], job: FitJob, licit_share: float
) -> tuple[Rows, NDArray[np.int8]]:
    """The rows that trees would be grown on, and their labels."""
    parts = (part for batch in _batches(examples, job, licit_share) for part in batch)
    rows, labels = map(np.concatenate, zip(*parts, strict=True))
    return rows, labels


def _matrix(
    examples: Sequence[Example], job: FitJob, licit_share: float, cache: str, ref: Any = None
) -> xgboost.DMatrix:
    licit, *others = LabelCounts.of(examples, job.classes).by_class
    width = examples[0].snapshot.rows(job.task, slice(0)).shape[1]
    if (licit * min(licit_share, 1) + sum(others)) * width <= _CELLS_IN_MEMORY:
        return xgboost.QuantileDMatrix(_LabelledRows(examples, job, licit_share, None), ref=ref)
    return xgboost.ExtMemQuantileDMatrix(_LabelledRows(examples, job, licit_share, cache), ref=ref)


class _LabelledRows(xgboost.DataIter):
    """Feeds XGBoost the labelled rows, a few windows at a time. It keeps its own copy of them."""

    def __init__(
        self, examples: Sequence[Example], job: FitJob, licit_share: float, cache: str | None
    ) -> None:
        super().__init__(cache_prefix=cache)
        self._examples, self._job, self._licit_share = examples, job, licit_share
        self.reset()

    def reset(self) -> None:
        self._batches = _batches(self._examples, self._job, self._licit_share)

    def next(self, input_data: Callable[..., Any]) -> bool:
        if batch := next(self._batches, None):
            rows, labels = map(np.concatenate, zip(*batch, strict=True))
            input_data(data=rows, label=labels)
        return bool(batch)


def _batches(
    examples: Sequence[Example], job: FitJob, licit_share: float
) -> Iterator[list[tuple[NDArray[Any], NDArray[Any]]]]:
    batch, cells, rng = [], 0, np.random.default_rng(job.fit.seed)
    for example in examples:
        sampled = (example.y != 0) | (rng.random(len(example.y)) < licit_share)
        if len(known := np.flatnonzero((example.y != UNLABELLED) & sampled)):
            batch.append((example.snapshot.rows(job.task, known), example.y[known]))
            cells += batch[-1][0].size
        if cells >= _CELLS_PER_BATCH:
            yield batch
            batch, cells = [], 0
    yield batch


_USUAL_FLOOR = -6.0  # the highest `BlendScorer.floor`


@dataclass(frozen=True, slots=True)
class BlendScorer:
    """The mean of DEFT's and the trees' logits. Each is fitted on its own.

    The trees do not get DEFT's embeddings, which are fitted to the same labels and would leak them.

    Attributes:
        floor: Where DEFT's logit is below this, it stands alone, which spares most rows the trees.
            Their share grows to a half over the next unit, so the logit has no jump.
    """

    deft: DeftScorer
    trees: TreeScorer
    floor: float = -math.inf

    @classmethod
    def fit(cls, job: FitJob) -> Self:
        return cls.of(DeftScorer.fit(job), TreeScorer.fit(job), job)

    @classmethod
    def of(cls, deft: DeftScorer, trees: TreeScorer, job: FitJob) -> Self:
        """The blend of two scorers of one job. Its floor is below the odds of an average row."""
        if job.classes != 2:
            return cls(deft, trees)
        return cls(
            deft, trees, min(math.log(LabelCounts.of(job.train).base_rate) - 1, _USUAL_FLOOR)
        )

    def refit(self, job: FitJob) -> Self:
        return replace(self, deft=self.deft.refit(job), trees=self.trees.refit(job))

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        trees = TreeScorer.load(folder, device)
        floor = float(trees.booster.attr("floor") or -math.inf)
        return cls(DeftScorer.load(folder, device), trees, floor)

    def save(self, folder: Path) -> None:
        self.deft.save(folder)
        self.trees.save(folder, floor=self.floor)

    @property
    def network(self) -> Classifier:
        return self.deft.network

    def logits(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        logits, state = self.deft.logits(snapshot, state)
        if self.floor == -math.inf:
            return _mean(logits, self.trees.logits_at(snapshot, slice(None))), state
        rows = np.flatnonzero(logits > self.floor)
        own, logits = logits[rows], logits.copy()
        mean = _mean(own, self.trees.logits_at(snapshot, rows))
        logits[rows] = own + np.minimum(own - self.floor, 1) * (mean - own)
        return logits, state

    def evolve(self, snapshot: GraphSnapshot, state: State) -> State:
        return self.deft.evolve(snapshot, state)

    def contributions(self, rows: Rows, typical: Rows, state: State, gap: int) -> Rows:
        parts = (each.contributions(rows, typical, state, gap) for each in (self.deft, self.trees))
        return _mean(*parts)


def _mean(deft: NDArray[np.float32], trees: NDArray[np.float32]) -> NDArray[np.float32]:
    return (deft + trees) / np.float32(2)
