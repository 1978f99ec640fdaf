"""The section `[lookback]`, and the limits of the suspect graph that follow from it."""

from dataclasses import dataclass

_LOOKS = 14  # at a payment, in which its score may be revised though nothing near it is new


@dataclass(frozen=True, slots=True)
class Lookback:
    """How suspicion flows between payments, and how long their scores may be revised."""

    second_stage: bool = True
    """Whether new models get a second stage, which corrects and revises scores."""
    over: str | int = "14d"
    """How long after its window's close a payment's score may be revised."""
    suspects: int = 100_000
    """The most payments in the suspect graph. In a busy stream, those with the highest scores."""

    def __post_init__(self) -> None:
        if not 100 <= self.suspects <= 10_000_000:
            raise ValueError("suspects must be between 100 and 10,000,000")


@dataclass(frozen=True, slots=True)
class SuspectLimits:
    """The limits of a suspect graph. Each commit stores them.

    Attributes:
        over: The windows after its own in which a payment's score may be revised.
        memory: The windows after its own for which a payment stays in the graph.
        most: The most payments in the graph.
    """

    over: int
    memory: int
    most: int

    @property
    def period(self) -> int:
        """The windows from one regular look at a payment to the next: a day, by default."""
        return max(self.over // _LOOKS, 1)

    @property
    def quota(self) -> int:
        """How many payments of each period the graph has room for."""
        return max(self.most // (self.memory // self.period + 1), 1)
