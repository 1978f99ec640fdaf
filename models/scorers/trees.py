"""The scorers `trees`, gradient boosting on DEFT's features, and `deft+trees`, an ensemble."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import xgboost
from numpy.typing import NDArray

from ..core import UNLABELLED, Example, FitJob, GraphSnapshot, Rows, State
from ..deft import Classifier
from ..kernels import Forest
from .deft import DeftScorer

_CELLS_PER_BATCH = 1 << 24
_ROWS_OF_A_TREE = 0.8  # the share of rows that it sees


@dataclass(frozen=True)
class TreeScorer:
    """XGBoost as a `Scorer`. An edge's row holds its own features and those of both its ends."""

    booster: xgboost.Booster

    @classmethod
    def fit(cls, job: FitJob) -> Self:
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
            batches = _LabelledRows(job.train, job, f"{cache}/train")
            train = xgboost.ExtMemQuantileDMatrix(batches)
            batches = _LabelledRows(job.validation, job, f"{cache}/validation")
            validation = xgboost.ExtMemQuantileDMatrix(batches, ref=train)
            booster = xgboost.train(
                parameters,
                train,
                settings.rounds,
                evals=[(validation, "validation")],
                early_stopping_rounds=settings.patience,
                verbose_eval=False,
            )
            best = booster[: booster.best_iteration + 1]
            del booster, train, validation  # which hold the cache's files
        best.set_attr(task=job.task)
        return cls(best)

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        return cls(
            xgboost.Booster(model_file=bytearray((folder / "trees.json").read_bytes() or b" "))
        )

    def save(self, folder: Path) -> None:
        (folder / "trees.json").write_bytes(self.booster.save_raw("json"))

    @property
    def network(self) -> None:
        return None

    def logits(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        rows = snapshot.rows("edge" if self.booster.attr("task") == "edge" else "node")
        if not len(rows):
            return np.empty(0, np.float32), state
        return self.booster.inplace_predict(rows, predict_type="margin"), state

    def evolve(self, snapshot: GraphSnapshot, state: State) -> State:
        return state

    def contributions(self, rows: Rows, typical: Rows, state: State, gap: int) -> Rows:
        """XGBoost's approximate contributions, which are far quicker than Shapley values."""
        matrix = xgboost.DMatrix(rows)
        return self.booster.predict(matrix, pred_contribs=True, approx_contribs=True)[:, :-1]


class LowLatencyTrees(TreeScorer):
    """A `TreeScorer` of two classes, for a caller that scores one row at a time."""

    @cached_property
    def forest(self) -> Forest:
        return Forest.of(self.booster.save_raw("json"))

    def logits(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        return self.forest.logits(snapshot.rows("edge")), state

    def contributions(self, rows: Rows, typical: Rows, state: State, gap: int) -> Rows:
        return self.forest.contributions(rows)


class _LabelledRows(xgboost.DataIter):
    """Feeds XGBoost the labelled rows, a few windows at a time. It keeps its own copy on disk.

    Of too many licit rows it feeds a sample. That shifts the logits, which calibration undoes.
    """

    def __init__(self, examples: Sequence[Example], job: FitJob, cache: str) -> None:
        super().__init__(cache_prefix=cache)
        self._examples, self._job, self._licit_share = examples, job, 1.0
        if job.classes == 2:
            licit = sum(int((each.y == 0).sum()) for each in examples)
            self._licit_share = job.trees.MAX_LICIT / max(licit, 1)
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


@dataclass(frozen=True, slots=True)
class BlendScorer:
    """The mean of DEFT's and the trees' logits. Each is fitted on its own.

    The trees do not get DEFT's embeddings, which are fitted to the same labels and would leak them.
    """

    deft: DeftScorer
    trees: TreeScorer

    @classmethod
    def fit(cls, job: FitJob) -> Self:
        return cls(DeftScorer.fit(job), TreeScorer.fit(job))

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        return cls(DeftScorer.load(folder, device), TreeScorer.load(folder, device))

    def save(self, folder: Path) -> None:
        self.deft.save(folder)
        self.trees.save(folder)

    @property
    def network(self) -> Classifier:
        return self.deft.network

    def logits(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        logits, state = self.deft.logits(snapshot, state)
        return blend(logits, self.trees.logits(snapshot, state)[0]), state

    def evolve(self, snapshot: GraphSnapshot, state: State) -> State:
        return self.deft.evolve(snapshot, state)

    def contributions(self, rows: Rows, typical: Rows, state: State, gap: int) -> Rows:
        parts = (each.contributions(rows, typical, state, gap) for each in (self.deft, self.trees))
        return blend(*parts)


def blend(deft: NDArray[np.float32], trees: NDArray[np.float32]) -> NDArray[np.float32]:
    """Combine the two scorers' logits, or their contributions."""
    return (deft + trees) / np.float32(2)
