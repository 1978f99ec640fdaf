"""The Kafka messages that a commit sends."""

from collections.abc import Collection, Iterator
from typing import Any

from ....streams.ingest.schema_registry import AvroOutputs, Output
from ....streams.ingest.serde import Encoder, encode
from ....streams.kafka import Messages
from ....streams.records import Topics, id_bytes
from ...checkpoints import PendingCommit

_SCORES_AT_ONCE = 1 << 16


def output_messages(
    pending: PendingCommit,
    topics: Topics,
    encoder: Encoder,
    avro: AvroOutputs,
    lacking: Collection[Output] = (),
) -> Iterator[list[Messages]]:
    """Encode a commit's scores, alerts, revisions, accounts, cases, summaries and rejected records.

    Args:
        lacking: The outputs that have no topic, and are only archived.

    Yields:
        One chunk or more, since a large window's JSON would take more memory than its scoring.
    """

    def messages(output: Output, records: Any, keys: Any) -> Messages:
        return Messages(getattr(topics, output), avro.encode(output, records), keys)

    scores = pending.scores
    alerts = pending.alerts
    summaries = pending.summaries
    summary_keys = [b"%d" % each.shard for each in summaries]
    rejected_keys = [b"%d" % each.partition for each in pending.rejected]
    for start in range(0, max(len(scores), len(alerts), 1), _SCORES_AT_ONCE):
        some_scores = scores.slice(start, _SCORES_AT_ONCE)
        some_alerts = alerts.slice(start, _SCORES_AT_ONCE)
        chunk = [
            messages("scores", encoder.scores(some_scores), id_bytes(some_scores)),
            messages("alerts", encoder.alerts(some_alerts), id_bytes(some_alerts)),
        ]
        if start == 0:
            chunk += [
                messages("windows", list(map(encode, summaries)), summary_keys),
                messages("rejected", list(map(encode, pending.rejected)), rejected_keys),
            ]
            if updates := [] if "cases" in lacking else pending.case_updates:
                keys = [each.case_id.encode() for each in updates]
                chunk.append(messages("cases", list(map(encode, updates)), keys))
            if len(revised := pending.revisions) and "revisions" not in lacking:
                chunk.append(messages("revisions", encoder.revisions(revised), id_bytes(revised)))
            if len(accounts := pending.account_scores) and "account_scores" not in lacking:
                records = encoder.account_scores(accounts)
                chunk.append(messages("account_scores", records, id_bytes(accounts)))
        yield chunk
