"""The models in service, how a new one gets its state, and how one's failure is isolated."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...models.core import DeviceError, GraphSnapshot, ModelError, State
from ...streams.errors import BrokerError, StorageError
from ...streams.windowing import NEVER
from .model import Model
from .policy import Policy


class ModelFailure(ModelError):
    """A model that had been fetched could not be loaded, prepared, warmed or scored with.

    Args:
        version: The model's version.
        stage: What was being done, as in "it failed while `stage`".
        cause: What the model, its features or its state raised.
    """

    def __init__(self, version: str, stage: str, cause: Exception) -> None:
        reason = str(cause) if isinstance(cause, ModelError) else f"{type(cause).__name__}: {cause}"
        reason = reason.partition("\n")[0].rstrip(".: ")
        super().__init__(f"Model version {version} failed while {stage}: {reason}.")
        self.version = version
        self.__cause__ = cause


@contextmanager
def attributed_to(version: str, stage: str) -> Iterator[None]:
    """Raise any error as a `ModelFailure`, except those of the storage, the broker and a GPU."""
    try:
        yield
    except (ModelFailure, StorageError, BrokerError, DeviceError):
        raise
    except Exception as error:
        raise ModelFailure(version, stage, error) from error


def require_numbers(scores: NDArray[np.float64], state: State) -> None:
    """Raise `ModelError` if a score or an evolving weight is NaN or infinite."""
    if not all(tensor.isfinite().all() for tensor in state.values()):
        raise ModelError("its evolving weights are not numbers")
    if not np.isfinite(scores).all():
        raise ModelError("its scores are not numbers")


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
        with attributed_to(self.model.version, "warming up"):
            for window, x in samples:
                if window > self._warmed_to:
                    snapshot = GraphSnapshot(x, no_edges, no_features)
                    self.state = self.model.detector.scorer.evolve(snapshot, self.state)
                    self._warmed_to = window
        return self

    def warm_and_try(self, samples: Sequence[WarmupSample]) -> Self:
        """Warm the state, and then score one made-up edge among the last sample's nodes.

        Raises:
            ModelFailure: If the model raises anything, or its state or scores are not numbers.
        """
        self.warm(samples)
        if samples:
            x = samples[-1].x
            edge_attr = np.ones((1, len(self.model.metadata.features["edges"])), np.float32)
            snapshot = GraphSnapshot(x, np.array([[0], [len(x) - 1]]), edge_attr)
            with attributed_to(self.model.version, "warming up"):
                require_numbers(*self.model.detector.score(snapshot, self.state))
        return self


@dataclass(slots=True)
class ActiveModels:
    """The models that every shard ought to serve. Another thread may replace them at any time.

    Attributes:
        failures: Why each version that a shard has dropped failed. No shard takes one up again.
        in_service: The champion that a shard last took up.
        load: Fetches another version, for a shard whose new champion fails at a recovery.
        policy: The rules that go with them.
        confirmed_s: The monotonic time at which the registry last answered, and had no champion
            that `champion` stands in for.
        refusal: Why `champion` is not the registry's champion, or "".
    """

    champion: Model | None = None
    challenger: Model | None = None
    failures: dict[str, str] = field(default_factory=dict)
    in_service: Model | None = None
    load: Callable[[str], Model] | None = None
    policy: Policy = field(default_factory=Policy)
    confirmed_s: float = -math.inf
    refusal: str = ""

    def enforce(self, policy: Policy) -> None:
        self.policy = policy

    def unless_failed(self, model: Model | None) -> Model | None:
        return None if model and model.version in self.failures else model
