"""Grows trees with XGBoost. Only training imports it: it brings a second OpenMP runtime."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray
from xgboost.callback import TrainingCallback

from ..core import UNLABELLED, Example, FitJob, LabelCounts, Rows

log = logging.getLogger(__name__)

_PROGRESS_EVERY_S = 10
_CELLS_PER_BATCH = 1 << 24
_CELLS_IN_MEMORY = 1 << 29  # of two bytes at most. More are kept on disk, at under half the speed.
_ROWS_OF_A_TREE = 0.8  # the share of rows that it sees


def grow(
    job: FitJob, train: Sequence[Example], validation: Sequence[Example], rounds: int
) -> bytes:
    """Return a booster's JSON. With no `validation` to stop by, all the rounds are kept."""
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
            evals = [(_matrix(validation, job, share, f"{cache}/validation", rows), "validation")]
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
    return bytes(best.save_raw("json"))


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
