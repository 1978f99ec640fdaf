"""The messages that a commit sends."""

from collections.abc import Iterator

from ...streams.kafka.publishing import Messages
from ...streams.records.columns import id_bytes
from ...streams.records.topics import Topics
from ...streams.serde.encoding import Encoder, encode
from ..runtime.pending_commit import PendingCommit

_SCORES_AT_ONCE = 1 << 16


def outputs(work: PendingCommit, topics: Topics, encoder: Encoder) -> Iterator[list[Messages]]:
    """In one part or more, since a large window's text would take more memory than its scoring."""
    scores, all_alerts, summaries, rejected = (
        work.scores,
        work.alerts,
        work.summaries,
        work.rejected,
    )
    rest = [
        Messages(
            topics.windows, list(map(encode, summaries)), [b"%d" % s.shard for s in summaries]
        ),
        Messages(
            topics.rejected, list(map(encode, rejected)), [b"%d" % r.partition for r in rejected]
        ),
    ]
    for start in range(0, max(len(scores), 1), _SCORES_AT_ONCE):
        part, alerts = (each.slice(start, _SCORES_AT_ONCE) for each in (scores, all_alerts))
        yield [
            Messages(topics.scores, encoder.scores(part), id_bytes(part)),
            Messages(topics.alerts, encoder.alerts(alerts), id_bytes(alerts)),
            *(() if start else rest),
        ]
