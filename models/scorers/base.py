"""What every scorer offers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from ..deft.layer import State
from ..fit import OnEpoch
from ..settings import DeftSettings, FitSettings, Task
from ..snapshot import Example, Snapshot


@dataclass(frozen=True, slots=True)
class Job:
    """What to learn from, and how. The validation windows follow the training windows."""

    task: Task
    train: Sequence[Example]
    validation: Sequence[Example]
    deft: DeftSettings = field(default_factory=DeftSettings)
    fit: FitSettings = field(default_factory=FitSettings)
    device: str = "auto"
    on_epoch: OnEpoch = lambda _: None


class Scorer(Protocol):
    @classmethod
    def fit(cls, job: Job) -> Self: ...

    @classmethod
    def load(cls, folder: Path, device: str) -> Self: ...

    def save(self, folder: Path) -> None: ...

    def logits(self, snapshot: Snapshot, state: State) -> tuple[NDArray[np.float32], State]:
        """Score a window's edges or nodes. `state`, empty at first, is not changed in place."""
        ...
