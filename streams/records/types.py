"""The JSON records on deftstream's topics, one to a Kafka message.

A time is a `datetime`, or an `int` on a stream of steps. Input times may also be epoch numbers.
"""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from .statuses import Status

Kind = Literal["edge", "node"]
# Why a record is rejected. A later version may add to them, so `Rejected` takes any text.
RejectionReason = Literal[
    "invalid_json",
    "invalid_encoding",
    "unknown_schema",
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
    """A transaction: an edge of the graph, from the account `src` to the account `dst`.

    Attributes:
        id: The transaction's id. An edge that is sent again with the same id counts once.
        src: The id of the account that pays.
        dst: The id of the account that is paid.
        time: When it happened. An aware `datetime`, or a number in the stream's `time_unit`.
        amount: The sum that was paid, in one currency for the whole stream.
        features: Numbers and categories by name. Only those that `[edges]` lists are used.
        links: The ids of what ties it to other transactions, such as its device, by name. Only
            those that `edges.links` lists are used.
        status: What has become of it. None reads as "completed". A later record with the same id
            and accounts, and another status, updates the payment.
        original_amount: The sum in the payment's own currency, if `amount` has been converted.
        original_currency: That currency.
    """

    id: str
    src: str
    dst: str
    time: datetime | float
    amount: float | None = None
    features: dict[str, float | str | None] | None = None
    links: dict[str, str | int | None] | None = None
    status: Status | None = None
    original_amount: float | None = None
    original_currency: str | None = None


class Watermark(Struct, frozen=True, omit_defaults=True):
    """A promise that an edge partition has sent every edge before a time.

    Attributes:
        watermark: That time, in any form that an edge's may have.
        hold: Whether to keep the partition from being taken for idle, until a watermark without it.
    """

    watermark: datetime | float
    hold: bool = False


class Node(Struct, frozen=True, omit_defaults=True):
    """An account's own features, which hold from `time` until its next record.

    Attributes:
        id: The account's id, as in an edge's `src` or `dst`.
        time: When the features became true. An aware `datetime`, or a number in the stream's
            `time_unit`.
        features: Numbers and categories by name, or numbers in the order of `nodes.features`.
    """

    id: str
    time: datetime | float
    features: dict[str, float | str | None] | list[float | None] | None = None


class Label(Struct, frozen=True, omit_defaults=True):
    """The ground truth about an edge or an account, such as a chargeback.

    Attributes:
        kind: "edge" for a transaction, or "node" for an account.
        id: The id of that transaction or account.
        label: 1 for illicit, 0 for licit, or None to withdraw an earlier label. "pending" says
            that its case is open, and "unknown" says nothing. Neither changes an earlier label.
        known_at: When the label became known. It informs no score of an earlier window. An aware
            `datetime`, or a number in the stream's `time_unit`.
        undated: Whether `known_at` is only assumed. Such a label trains and measures models, but
            never enters history.
    """

    kind: Kind
    id: str
    label: Literal[0, 1, "pending", "unknown"] | None
    known_at: datetime | float
    undated: bool = False


class RetrainRequest(Struct, frozen=True, omit_defaults=True):
    """A request for a retraining job, which lists its `reason` and `id` among its triggers."""

    reason: Annotated[str, Meta(max_length=1_000)] | None = None
    id: Annotated[str, Meta(max_length=100)] | None = None


class Output(Struct, frozen=True, omit_defaults=True, tag_field="v", tag=1):
    """The base of the records that deftstream writes: each carries its format version as `v`."""


class Score(Output, frozen=True):
    """A model's score for an edge or an account. Its identity is (shard, kind, id, window).

    Attributes:
        kind: "edge" for a transaction, or "node" for an account.
        id: The id of that transaction or account.
        time: The edge's time, or that of the account's first record in the window.
        window: The number of the window in which it was scored.
        shard: The graph to which it belongs. It is 0 unless the stream is sharded.
        score: The calibrated probability that it is illicit.
        alert: Whether the score raised an alert.
        late: Whether it came after its own window had closed, and was scored in a later one.
        in_sample: Whether the model has learnt its label. If so, only a rule can make it alert.
        model: The model's version in the registry.
        src: An edge's payer.
        dst: An edge's payee.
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


class Revision(Score, frozen=True, kw_only=True):
    """A later `Score` of a payment, whose `window` is still the payment's own.

    Its `alert` says whether this revision raised one. The last revision of a payment holds.

    Attributes:
        previous: The payment's score until now.
        revised_in: The window at whose close it was scored again.
    """

    previous: float
    revised_in: int


class Reason(Struct, frozen=True):
    """One thing that raised a score.

    Attributes:
        code: A stable name, for programs.
        text: A sentence with the values in question, for analysts.
    """

    code: str
    text: str


class Alert(Score, frozen=True, kw_only=True):
    """A `Score` that reached its model's threshold, or on which a rule fired.

    While a stream has no model, a rule's alert has the `model` "", `score` 0 and `threshold` 1.

    Attributes:
        threshold: The model's alert threshold.
        reasons: The rules that fired, then what raised the score, the strongest first.
        amount: An edge's amount, if it has one.
        action: "block" if a rule or the model's second threshold says so, and otherwise "review".
        rules: The names of the rules that fired.
        previous: If a `Revision` raised the alert, the payment's score until then.
        revised_in: If a `Revision` raised the alert, the window at whose close it did.
        status: The payment's status when its window closed, if a record had stated one.
        original_amount: The sum in the payment's own currency, if `amount` has been converted.
        original_currency: That currency.
    """

    threshold: float
    reasons: list[Reason]
    amount: float | None = None
    action: str = "review"
    rules: list[str] = []
    previous: float | None = None
    revised_in: int | None = None
    status: Status | None = None
    original_amount: float | None = None
    original_currency: str | None = None


class AccountScore(Output, frozen=True):
    """An account's risk, in a stream of payments. Its key is `id`, and the last record holds.

    Attributes:
        id: The account's id.
        window: The number of the window at whose close the risk changed.
        shard: The graph to which it belongs. It is 0 unless the stream is sharded.
        score: From 0, if none of its recent payments is suspect, to 1, if it has been confirmed.
        alert: Whether the score is above 0.5. It opens no case: the account's payments do that.
        reasons: Whether it is confirmed, what it has received, and what it has paid.
        model: The version of the model that was the champion.
    """

    id: str
    window: int
    shard: int
    score: float
    alert: bool
    reasons: list[Reason]
    model: str


class CaseUpdate(Output, frozen=True):
    """How a case of alerts that belong together has changed in one window. Its key is `case_id`.

    Attributes:
        case_id: The case's id, which never changes.
        shard: The graph to which it belongs. It is 0 unless the stream is sharded.
        window: The number of the window.
        added: The ids of the alerts that have joined it at that window's close.
        merged: The ids of the cases that have become part of it, with all their alerts.
        alerts: How many alerts it has now.
        amount: The sum of their amounts, without their signs.
        merged_into: If it has itself become part of another case, that one's id. It then has no
            alerts of its own, and no later record.
    """

    case_id: str
    shard: int
    window: int
    added: list[str]
    merged: list[str]
    alerts: int
    amount: float
    merged_into: str | None


class Answer(Output, frozen=True):
    """What `serve` answers about one edge.

    Attributes:
        id: The edge's id.
        action: What to do with the payment.
        score: The calibrated probability that it is illicit. None without an arrival model.
        rules: The names of the rules that fired.
        reasons: Those rules, then what raised a score that reached a threshold.
        model: The model's version in the registry. None without an arrival model.
        stale: Whether it was decided without the latest payments, labels or model.
        shadow_rules: The names of the rules that fired, but have no effect.
    """

    id: str
    action: Literal["allow", "review", "block"]
    score: float | None
    rules: list[str]
    reasons: list[Reason]
    model: str | None
    stale: bool
    shadow_rules: list[str]


class Decision(Answer, frozen=True):
    """An `Answer`, with all that it was made from. Its identity is (shard, id).

    Attributes:
        edge: The payment, after the mapping.
        shard: The graph to which it belongs. It is 0 unless the stream is sharded.
        decided_at: The time by the server's clock.
        threshold: The score from which the model asks for a review.
        block_threshold: The score from which it blocks, if any does.
        policy: The digest of the rules that were in force.
        aggregates: The value of each aggregate, by name.
        inputs: The model's input: the payer's columns, the payee's, then the edge's, as the
            model's `card.json` names them under `arrival_features`.
    """

    edge: Edge
    shard: int
    decided_at: datetime
    threshold: float | None
    block_threshold: float | None
    policy: str
    aggregates: dict[str, float | None]
    inputs: list[float | None]


class Resolution(Output, frozen=True):
    """An analyst's final answer on a payment that `serve` has held. Its identity is (shard, id).

    Attributes:
        id: The payment's id.
        shard: The graph to which it belongs. It is 0 unless the stream is sharded.
        outcome: "released" if the payment is to go through, and "rejected" if it is not.
        who: The analyst's name.
        resolved_at: The time by the console's clock.
    """

    id: str
    shard: int
    outcome: Literal["released", "rejected"]
    who: str
    resolved_at: datetime


class WindowSummary(Output, frozen=True):
    """The counts of what one closed window held, and of what became of it.

    Attributes:
        parts: The number of slices in which it was scored, under `window.max_edges`.
        conflicts: The number of edges that reused an id with other content.
        offsets: The first and last offset of its edges on each partition.
        filters: The Chebyshev coefficients of each of the model's filter heads.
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
        """Describe a message, with its `detail` and `value` cut to their limits."""
        value = value or b""
        return cls(reason, detail[:1_000], topic, partition, offset, value[:65_536], len(value))
