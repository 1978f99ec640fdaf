"""What passes between the HTTP routes and the decider."""

from typing import NamedTuple

import msgspec

from ...streams.records.types import Reason
from ...streams.serde.decoding import DecodedEdge
from ...streams.serde.encoding import encode


class Request(NamedTuple):
    """A valid request: its edge, and the graph that it is for.

    Attributes:
        doubts: What the decision has to do without, such as a currency's rate or the model. With
            any, the payment is at least reviewed, and these are among the reasons.
    """

    edge: DecodedEdge
    shard: int
    doubts: tuple[Reason, ...] = ()


class Problem(msgspec.Struct, frozen=True):
    """Why there is no decision.

    Attributes:
        error: A stable name, for programs. For a bad edge it is that of a rejected record.
        detail: The cause, with the field in question.
    """

    error: str
    detail: str


class Reply(NamedTuple):
    """An HTTP status, with an `Answer` or a `Problem` as JSON."""

    status: int
    body: bytes

    @classmethod
    def refusal(cls, status: int, error: str, detail: str) -> "Reply":
        return cls(status, encode(Problem(error, detail[:1_000])))
