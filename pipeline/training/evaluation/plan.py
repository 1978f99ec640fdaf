"""What an evaluation is to train."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ....models.core.fit import OnEpoch
from .users_column import UsersColumn


@dataclass(frozen=True, slots=True)
class Plan:
    """The models and the seeds of an evaluation.

    Attributes:
        models: The one under test, then its baselines.
        on_start: Called with each fit's model and seed.
        compare: A column of the user's to measure beside the models.
    """

    models: Sequence[str]
    seeds: range
    on_start: Callable[[str, int], None] = lambda *_: None
    on_epoch: OnEpoch = lambda _: None
    compare: UsersColumn | None = None
