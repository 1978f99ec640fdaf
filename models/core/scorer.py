"""What every scorer offers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from .fit import OnEpoch
from .network import Network
from .settings import DeftSettings, FitSettings, Task, TreeSettings
from .snapshot import Example, GraphSnapshot, Rows
from .state import ShardStates, State


@dataclass(frozen=True, slots=True)
class FitJob:
    """What to learn from, and how. The validation windows follow the training windows.

    With `start`, DEFT goes on from a copy of that network, whose scalers stay as they are.
    """

    task: Task
    train: Sequence[Example]
    validation: Sequence[Example]
    deft: DeftSettings = field(default_factory=DeftSettings)
    fit: FitSettings = field(default_factory=FitSettings)
    trees: TreeSettings = field(default_factory=TreeSettings)
    device: str = "auto"
    on_epoch: OnEpoch = lambda _: None
    classes: int = 2
    start: Network[Example] | None = None


class Scorer(Protocol):
    @classmethod
    def fit(cls, job: FitJob) -> Self: ...

    @classmethod
    def load(cls, folder: Path, device: str) -> Self: ...

    def save(self, folder: Path) -> None: ...

    @property
    def network(self) -> Network[Example] | None:
        """The scorer's neural network, if it has one, from which retraining can continue."""
        ...

    def logits(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        """Score a window's edges or nodes. `state`, empty at first, is not changed in place."""
        ...

    def evolve(self, snapshot: GraphSnapshot, state: State) -> State:
        """The weights that `logits` would evolve, for far less."""
        ...

    def contributions(self, rows: Rows, typical: Rows, state: State, gap: int) -> Rows:
        """Estimate what each feature of `rows` adds to its logit, given the window's next state."""
        ...


def score_sequence(
    scorer: Scorer, examples: Iterable[Example]
) -> Iterator[tuple[Example, NDArray[np.float32], State]]:
    """Score windows as they would be served: in order, and each shard from its own state.

    Yield each example with its logits and the state after it.
    """
    states: ShardStates = {}
    for example in examples:
        logits, state = scorer.logits(example.snapshot, states.get(example.shard, {}))
        states[example.shard] = state
        yield example, logits, state
