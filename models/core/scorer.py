"""The interface of a scorer, and the job from which one is fitted."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from .fitting import OnEpoch
from .network import Network, ShardStates, State
from .settings import DeftSettings, FitSettings, Task, TreeSettings
from .snapshot import Example, GraphSnapshot, Rows


@dataclass(frozen=True, slots=True)
class FitJob:
    """The examples and settings from which to fit a scorer.

    Attributes:
        task: Whether edges or nodes are scored.
        train: The windows to learn from. Each shard's are in the order of time.
        validation: The windows that follow, for early stopping, calibration and the threshold.
        classes: More than two are for `evaluate` only.
        start: A trained network to continue from. It is copied, and its scalers are kept.
        validation_days: How long a time `validation` covers. On a stream of steps, in steps.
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
    validation_days: float = 1

    @property
    def every_example(self) -> Sequence[Example]:
        """Those to train on, and then those of validation."""
        return _Joined(self.train, self.validation)


@dataclass(frozen=True, slots=True)
class _Joined(Sequence[Example]):
    first: Sequence[Example]
    second: Sequence[Example]

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def __getitem__(self, index: Any) -> Any:
        return (
            self.first[index] if index < len(self.first) else self.second[index - len(self.first)]
        )


class Scorer(Protocol):
    """A trainable model that gives each edge or node of a window a logit of being illicit.

    A scorer holds nothing of the stream: what it carries between windows is a `State`, which the
    caller keeps. `tests/models/scorers/test_contract.py` checks every scorer in `SCORERS`.
    """

    @classmethod
    def fit(cls, job: FitJob) -> Self:
        """Train on the job. On a CPU, the same seed must give the same saved files."""
        ...

    def refit(self, job: FitJob) -> Self:
        """A scorer that has learnt from all the examples of the job that this one was fitted on.

        What validation has chosen, such as a number of trees, stays as it is.
        """
        ...

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        """Read the files that `save` wrote."""
        ...

    def save(self, folder: Path) -> None:
        """Write JSON or safetensors files, under names that no other scorer uses."""
        ...

    @property
    def network(self) -> Network[Example] | None:
        """The scorer's neural network, if it has one, from which retraining can continue."""
        ...

    def logits(self, snapshot: GraphSnapshot, state: State) -> tuple[NDArray[np.float32], State]:
        """Return a logit for each row, and the next state. `state` is not changed in place."""
        ...

    def evolve(self, snapshot: GraphSnapshot, state: State) -> State:
        """Return a state that serves as well as the one from `logits`, at far less cost."""
        ...

    def contributions(self, rows: Rows, typical: Rows, state: State, gap: int) -> Rows:
        """Estimate what each feature adds to each row's logit, as [rows, features].

        Args:
            rows: [rows, features], from `GraphSnapshot.rows`.
            typical: [features]. The row to compare with.
            state: The state after the rows' window.
            gap: That window's `GraphSnapshot.gap`.
        """
        ...


def score_sequence(
    scorer: Scorer, examples: Iterable[Example], after: Iterable[Example] = ()
) -> Iterator[tuple[Example, NDArray[np.float32], State]]:
    """Score windows as they would be served: in order, and each shard from its own state.

    Yield each example with its logits and the state after it. The states are first evolved through
    the windows `after` which they come.
    """
    states: ShardStates = {}
    for example in (each for each in after if each.ends_window and scorer.network):
        states[example.shard] = scorer.evolve(example.snapshot, states.get(example.shard, {}))
    for example in examples:
        logits, state = scorer.logits(example.snapshot, states.get(example.shard, {}))
        if example.ends_window:
            states[example.shard] = state
        yield example, logits, state
