"""The messages that a commit sends."""

import pyarrow as pa
import pyarrow.compute as pc

from ...streams.columns import id_bytes
from ...streams.encoding import Encoder, encode
from ...streams.kafka.publishing import Messages
from ...streams.records import Rejected
from ...streams.topics import Topics
from ..archive.work import Work


def outputs(work: Work, topics: Topics, encoder: Encoder) -> list[Messages]:
    scores = work.scores
    alerts = scores.filter(pc.field("alert"))
    summaries, rejected = work.summaries, work.rejected
    return [
        Messages(topics.scores, encoder.scores(scores), id_bytes(scores)),
        Messages(topics.alerts, encoder.alerts(alerts), id_bytes(alerts)),
        Messages(
            topics.windows, list(map(encode, summaries)), [b"%d" % each.shard for each in summaries]
        ),
        Messages(
            topics.rejected,
            list(map(encode, rejected)),
            [b"%d" % each.partition for each in rejected],
        ),
    ]


def refuse_conflicts(conflicts: pa.Table, topic: str, encoder: Encoder) -> list[Rejected]:
    """By the time a window closes its raw messages are gone, so the value is what was decoded."""
    origins = conflicts.select(["id", "partition", "offset"]).to_pylist()
    return [
        Rejected.of(
            "id_conflict",
            f"an earlier edge with other content has the id {row['id']!r}",
            topic,
            row["partition"],
            row["offset"],
            value,
        )
        for row, value in zip(origins, encoder.inputs("edges", conflicts), strict=True)
    ]
