"""Kafka messages as they are fetched, and the error for one that cannot be used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from ..errors import DeftstreamError


class InvalidRecord(DeftstreamError):
    """Raised with a `RejectionReason` and a detail for the user."""

    def __str__(self) -> str:
        return f"A record cannot be read: {self.args[1]}"


class Envelope(NamedTuple):
    """What a message has besides its value. The Kafka clients' own records have these names too.

    Attributes:
        timestamp: In milliseconds since the epoch.
    """

    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    timestamp: int | None = None


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive messages of one partition. `envelopes`, if known, has an `Envelope` for each."""

    topic: str
    partition: int
    offsets: Sequence[int]
    values: Sequence[bytes | None]
    envelopes: Sequence[Any] = ()

    def __getitem__(self, part: slice) -> Self:
        offsets, values, envelopes = self.offsets[part], self.values[part], self.envelopes[part]
        return replace(self, offsets=offsets, values=values, envelopes=envelopes)
