"""Kafka messages as they are fetched, and the error for one that cannot be used."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import pyarrow as pa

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
class ValueColumn(Sequence[bytes | None]):
    """Messages' values in one Arrow array. They become Python objects only if they are read so."""

    array: Any

    @classmethod
    def of(cls, values: Sequence[bytes | None]) -> Self:
        return values if isinstance(values, cls) else cls(pa.array(values, pa.large_binary()))

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, at: Any) -> Any:
        return ValueColumn(self.array[at]) if isinstance(at, slice) else self.array[at].as_py()

    def __iter__(self) -> Iterator[bytes | None]:
        return iter(self.array.to_numpy(zero_copy_only=False).tolist())

    def take(self, positions: Any) -> "ValueColumn":
        return ValueColumn(self.array.take(positions))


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
