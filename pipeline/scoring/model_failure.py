"""How an error is attributed to one model, so that the stream can go on without that model."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from ...models.core.errors import DeviceError, ModelError
from ...models.core.state import State
from ...streams.errors import BrokerError, StorageError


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
