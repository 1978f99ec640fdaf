"""Models in service, and how a new one gets its evolving state."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...models.core.snapshot import GraphSnapshot
from ...models.core.state import State
from ...streams.windowing.spec import NEVER
from .model import Model

WARM_UP_WINDOWS = 8
_SKETCH_NODES = 512


class WarmupSample(NamedTuple):
    """Enough of a window to evolve any model's weights, which follow the mean of its nodes."""

    window: int
    x: NDArray[np.float32]

    @classmethod
    def of(cls, window: int, snapshot: GraphSnapshot) -> "WarmupSample":
        # Nodes are in the order of their hashes, so the first are a random sample.
        return cls(window, snapshot.x[:_SKETCH_NODES].copy())


@dataclass(slots=True)
class ServedModel:
    model: Model
    alerts: bool = True
    state: State = field(default_factory=dict)
    _warmed_to: int = NEVER

    def warm(self, recent: Sequence[WarmupSample]) -> "ServedModel":
        """Evolve the state through those of the windows that it has not been through."""
        no_edges, nothing = np.empty((2, 0), np.int64), np.empty((0, 0), np.float32)
        for window, x in recent:
            if window > self._warmed_to:
                snapshot, self._warmed_to = GraphSnapshot(x, no_edges, nothing), window
                self.state = self.model.detector.scorer.evolve(snapshot, self.state)
        return self


@dataclass(slots=True)
class ActiveModels:
    """The models that ought to be in service. Another thread may change them at any time."""

    champion: Model | None = None
    challenger: Model | None = None
