"""The JSON records on deftstream's topics, one to a Kafka message.

A time is a `datetime`, or an `int` on a stream of steps. Input times may also be epoch numbers.
"""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

Kind = Literal["edge", "node"]
# Why a record is rejected. A later version may add to them, so `Rejected` takes any text.
Refusal = Literal[
    "invalid_json",
    "tombstone",
    "too_large",
    "missing_field",
    "invalid_field",
    "invalid_time",
    "future_time",
    "feature_width",
    "late",
    "backfilled",
    "id_conflict",
]


class Edge(Struct, frozen=True, omit_defaults=True):
    """A transaction from account `src` to account `dst`."""

    id: str
    src: str
    dst: str
    time: datetime | float
    amount: float | None = None
    features: dict[str, float | str | None] | None = None


class Watermark(Struct, frozen=True, omit_defaults=True):
    """A promise that this partition has sent every edge before `watermark`.

    With `hold`, the partition is not taken for idle until a watermark without it.
    """

    watermark: datetime | float
    hold: bool = False


class Node(Struct, frozen=True, omit_defaults=True):
    """An account's own features, by name or by position."""

    id: str
    time: datetime | float
    features: dict[str, float | str | None] | list[float | None] | None = None


class Label(Struct, frozen=True):
    """A verdict on an edge or a node: 1 is illicit, 0 licit, and None withdraws an earlier one."""

    kind: Kind
    id: str
    label: Literal[0, 1] | None
    known_at: datetime | float


class RetrainRequest(Struct, frozen=True, omit_defaults=True):
    """The job that answers it lists it among its triggers, with its `id`."""

    reason: Annotated[str, Meta(max_length=1_000)] | None = None
    id: Annotated[str, Meta(max_length=100)] | None = None


class Output(Struct, frozen=True, omit_defaults=True, tag_field="v", tag=1):
    """The base of the records that deftstream writes: each carries its format version as `v`."""


class Score(Output, frozen=True):
    """The calibrated probability that an edge or a node is illicit.

    Its identity is (shard, kind, id, window). An `in_sample` score is for a row that its
    model was fitted or validated on, and never alerts.
    """

    kind: Kind
    id: str
    time: datetime | int
    window: int
    shard: int
    score: float
    alert: bool
    late: bool
    in_sample: bool
    model: str
    src: str | None = None
    dst: str | None = None


class Reason(Struct, frozen=True):
    """Something that raised a score: a `code` for programs, and a `text` with its values."""

    code: str
    text: str


class Alert(Score, frozen=True, kw_only=True):
    """A score that reached its model's threshold, with its `reasons`, the strongest first."""

    threshold: float
    reasons: list[Reason]
    amount: float | None = None


class WindowSummary(Output, frozen=True):
    """What one window held, and what became of it.

    It was scored in `parts` slices. `offsets` gives the first and last offset of its edges on
    each partition, and `filters` the Chebyshev coefficients of each filter head.
    """

    window: int
    shard: int
    start: datetime | int
    end: datetime | int
    edges: int
    nodes: int
    labels: int
    parts: int
    late: int
    duplicates: int
    conflicts: int
    scores: int
    alerts: int
    in_sample: bool
    model: str
    offsets: dict[int, tuple[int, int]]
    filters: list[list[float]]
    timings_ms: dict[str, float]


class Rejected(Output, frozen=True):
    """An input record that could not be used. `value` is its first 64 KiB, base64 in JSON."""

    reason: str
    detail: str
    topic: str
    partition: int
    offset: int
    value: bytes
    value_size: int

    @classmethod
    def of(
        cls, reason: str, detail: str, topic: str, partition: int, offset: int, value: bytes | None
    ) -> "Rejected":
        value = value or b""
        return cls(reason, detail[:1_000], topic, partition, offset, value[:65_536], len(value))
