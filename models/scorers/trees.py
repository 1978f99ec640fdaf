"""The scorers `trees`, gradient boosting on DEFT's features, and `deft+trees`, an ensemble."""

import json
import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..core import FitJob, GraphSnapshot, LabelCounts, Rows, State
from ..deft import Classifier
from ..kernels import Forest
from .deft import DeftScorer


class TreeScorer:
    """XGBoost's trees as a `Scorer`. An edge's row holds its own features and both its ends'.

    Args:
        saved: A booster's JSON.
        precision: That in which the trees' values are summed.

    Attributes:
        attributes: The booster's.
        forest: What evaluates the trees. With more than two classes, XGBoost itself does.
    """

    def __init__(self, saved: bytes, precision: type[np.floating] = np.float32) -> None:
        learner = json.loads(saved)["learner"]
        self.saved, self.attributes = saved, dict[str, str](learner["attributes"])
        self.rounds = len(learner["gradient_booster"]["model"]["iteration_indptr"]) - 1
        is_binary = learner["objective"]["name"] == "binary:logistic"
        self.forest = Forest.of(learner, precision) if is_binary else None

    @classmethod
    def fit(cls, job: FitJob) -> Self:
        from .boosting import grow

        return cls(grow(job, job.train, job.validation, job.trees.rounds))

    def refit(self, job: FitJob) -> Self:
        from .boosting import grow

        return type(self)(grow(job, job.every_example, (), self.rounds))

    @classmethod
    def load(cls, folder: Path, device: str, precision: type[np.floating] = np.float32) -> Self:
        return cls((folder / "trees.json").read_bytes(), precision)

    def save(self, folder: Path, **numbers: float) -> None:
        """Any `numbers` become attributes of the booster, for a scorer that it is part of."""
        booster = self.booster.copy()
        booster.set_attr(**{name: repr(float(value)) for name, value in numbers.items()})
        (folder / "trees.json").write_bytes(booster.save_raw("json"))

    @cached_property
    def booster(self) -> Any:
        import xgboost

        return xgboost.Booster(model_file=bytearray(self.saved))

    @property
    def network(self) -> None:
        return None

    def logits(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        return self.logits_at(snapshot, slice(None)), state

    def logits_at(
        self, snapshot: GraphSnapshot, which: NDArray[np.int64] | slice
    ) -> NDArray[np.float32]:
        """The logits of some of a snapshot's edges or nodes."""
        x, by_edge = snapshot.x, self.attributes["task"] == "edge"
        own = np.arange(len(snapshot.edge_attr if by_edge else x))[which]
        if not len(own):
            return np.empty(0, np.float32)
        if not self.forest:
            rows = snapshot.rows("edge" if by_edge else "node", own)
            return self.booster.inplace_predict(rows, predict_type="margin")
        if not by_edge:
            return self.forest.logits_in([x], own[None])
        rows = np.vstack([snapshot.edge_index[:, own], own])
        return self.forest.logits_in([x, x, snapshot.edge_attr], rows)

    def evolve(self, snapshot: GraphSnapshot, state: State) -> State:
        return state

    def contributions(self, rows: Rows, typical: Rows, state: State, gap: int) -> Rows:
        assert self.forest
        return self.forest.contributions(rows)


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
        floor = float(trees.attributes.get("floor") or -math.inf)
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
