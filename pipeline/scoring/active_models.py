"""The models in service, and how a new one gets its evolving state."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...models.core.snapshot import GraphSnapshot
from ...models.core.state import State
from ...streams.windowing.spec import NEVER
from .model import Model

WARM_UP_WINDOWS = 8
_SAMPLED_NODES = 512


class WarmupSample(NamedTuple):
    """The features of some of a window's nodes.

    A model's weights evolve with the mean of a window's nodes, so a sample is enough to bring a
    new model close to the state that it would have had.
    """

    window: int
    x: NDArray[np.float32]

    @classmethod
    def of(cls, window: int, snapshot: GraphSnapshot) -> Self:
        # Nodes are in the order of their hashes, so the first are a random sample.
        return cls(window, snapshot.x[:_SAMPLED_NODES].copy())


@dataclass(slots=True)
class ServedModel:
    """A model as one shard runs it.

    Attributes:
        model: The fixed weights, which shards share.
        alerts: False for a challenger or a backfill, whose scores never alert.
        state: The weights that evolve with each of this shard's windows.
    """

    model: Model
    alerts: bool = True
    state: State = field(default_factory=dict)
    _warmed_to: int = NEVER

    def warm(self, samples: Sequence[WarmupSample]) -> Self:
        """Evolve the state through those of the samples that it has not been warmed on yet."""
        no_edges, no_features = np.empty((2, 0), np.int64), np.empty((0, 0), np.float32)
        for window, x in samples:
            if window > self._warmed_to:
                snapshot = GraphSnapshot(x, no_edges, no_features)
                self.state = self.model.detector.scorer.evolve(snapshot, self.state)
                self._warmed_to = window
        return self


@dataclass(slots=True)
class ActiveModels:
    """The models that every shard ought to serve. Another thread may replace them at any time."""

    champion: Model | None = None
    challenger: Model | None = None
