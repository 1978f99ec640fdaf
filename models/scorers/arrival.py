"""The scorer of an arrival model: trees and a small network, for one row at a time."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file

from ..core import FitJob, GraphSnapshot, Rows, State, pr_auc
from ..kernels import Forest
from .perceptron import Perceptron
from .trees import TreeScorer

_NETWORK = "perceptron.safetensors"
_SHARES = (0, 0.25, 0.5, 0.75)  # that the network may have in the logit
_PRECISION = np.float64  # of the trees' sum. Scores that tie with a stored threshold depend on it.


@dataclass(frozen=True)
class ArrivalScorer:
    """A `Scorer` of edges and of two classes, whose logit is a weighted mean of its two parts'.

    Attributes:
        share: The weight of the `perceptron`, which validation chooses. At 0 there is none.
    """

    trees: TreeScorer
    perceptron: Perceptron | None = None
    share: float = 0

    @classmethod
    def fit(cls, job: FitJob) -> Self:
        from .boosting import labelled_rows, licit_share

        trees = cls(TreeScorer(TreeScorer.fit(job).saved, _PRECISION))
        sample = labelled_rows(job.train, job, licit_share(job.train, job))
        perceptron = Perceptron.fit(*sample, job.fit.seed)
        rows, labels = labelled_rows(job.validation, job, licit_share(job.validation, job))
        own, others = perceptron.logits(rows), trees.logits_of(rows)
        share = max(_SHARES, key=lambda each: pr_auc(labels, others + each * (own - others)))
        return replace(trees, perceptron=perceptron, share=share) if share else trees

    def refit(self, job: FitJob) -> Self:
        from .boosting import labelled_rows, licit_share

        refitted = replace(self, trees=TreeScorer(self.trees.refit(job).saved, _PRECISION))
        if not self.perceptron:
            return refitted
        sample = labelled_rows(job.every_example, job, licit_share(job.train, job))
        return replace(refitted, perceptron=Perceptron.fit(*sample, job.fit.seed))

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        trees = TreeScorer.load(folder, device, _PRECISION)
        if not (share := float(trees.attributes.get("network_share") or 0)):
            return cls(trees)
        return cls(trees, Perceptron.load(load_file(folder / _NETWORK)), share)

    def save(self, folder: Path) -> None:
        self.trees.save(folder, network_share=self.share)
        if self.perceptron:
            save_file(self.perceptron.layers.state_dict(), folder / _NETWORK)

    @property
    def network(self) -> None:
        return None

    @property
    def _forest(self) -> Forest:
        assert self.trees.forest
        return self.trees.forest

    def logits_of(self, rows: Rows) -> NDArray[np.float32]:
        """The logits of rows as `GraphSnapshot.rows` gives them."""
        logits = self._forest.logits(rows)
        if not self.perceptron:
            return logits
        return self._blend(logits, self.perceptron.logits(rows))

    def logits(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        return self.logits_of(snapshot.rows("edge")), state

    def evolve(self, snapshot: GraphSnapshot, state: State) -> State:
        return state

    def contributions(self, rows: Rows, typical: Rows, state: State, gap: int) -> Rows:
        added = self._forest.contributions(rows)
        if not self.perceptron:
            return added
        return self._blend(added, self.perceptron.contributions(rows, typical))

    def _blend(self, of_trees: Any, of_perceptron: Any) -> NDArray[np.float32]:
        return of_trees + np.float32(self.share) * (of_perceptron - of_trees)
