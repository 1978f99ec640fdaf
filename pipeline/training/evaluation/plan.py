"""What an evaluation is to train."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ....models.core.fit import OnEpoch


@dataclass(frozen=True, slots=True)
class Plan:
    """The models and the seeds of an evaluation.

    Attributes:
        models: The one under test, then its baselines.
        on_start: Called with each fit's model and seed.
    """

    models: Sequence[str]
    seeds: range
    on_start: Callable[[str, int], None] = lambda *_: None
    on_epoch: OnEpoch = lambda _: None
