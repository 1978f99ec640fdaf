"""The scorer `deft+trees`: an ensemble of the other two."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..core.scorer import FitJob
from ..core.snapshot import GraphSnapshot, Rows
from ..core.state import State
from ..deft.classifier import Classifier
from .deft import DeftScorer
from .trees import TreeScorer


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
