"""Accounts in a stream of payments: their labels in the console's index, and their risk."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ...archive import ACCOUNT_VERDICTS, Archive, Commit, UserAction
from ...config import SuspectLimits
from .queries import Row, SqlCursor, id_table

# `who` is null for a label from the archive, where a console's own label comes again.
TABLES = """
CREATE TABLE account_labels (
    id TEXT, label TINYINT, known_at BIGINT, partition INTEGER, "offset" BIGINT, who TEXT
);
"""
DECIDED = (pc.field("kind") == "node") & pc.field("undecided").is_null()
COLUMNS = ["id", "label", "known_at", "partition", "offset"]

_LATEST = """
FROM account_labels SEMI JOIN wanted USING (id)
QUALIFY row_number() OVER (
    PARTITION BY id ORDER BY known_at DESC, partition DESC, "offset" DESC, who NULLS LAST
) = 1
"""


def add_labels(cursor: SqlCursor, labels: pa.Table) -> None:
    """Take in some labels on accounts, unless they are there already."""
    if len(labels):
        cursor.execute(
            """INSERT INTO account_labels BY NAME
            FROM new ANTI JOIN account_labels USING (id, known_at, partition, "offset")""",
            new=labels.select(COLUMNS),
        )


def add_actions(cursor: SqlCursor, actions: Iterable[UserAction]) -> None:
    """Show the labels that some actions have published, though the worker has yet to read them."""
    for each in actions:
        if each.action in ACCOUNT_VERDICTS and each.label:
            cursor.execute(
                """INSERT INTO account_labels
                VALUES ($id, $label, $known_at, $partition, $offset, $who)""",
                id=each.subject,
                label=ACCOUNT_VERDICTS[each.action],
                known_at=each.label.known_at,
                partition=each.label.partition,
                offset=each.label.offset,
                who=each.who,
            )


def latest_account_labels(cursor: SqlCursor, ids: Iterable[str]) -> dict[str, Row]:
    """The label that holds for each of some accounts that has any."""
    return {row["id"]: row for row in cursor.rows(_LATEST, wanted=id_table(ids))}


def risks_of(
    archive: Archive, commits: Iterable[Commit], limits: SuspectLimits, ids: Sequence[str]
) -> dict[str, Row]:
    """The last record of `account_scores` of some accounts. Of several shards', the highest."""
    latest: list[Row] = []
    for last in commits:
        shard = archive.for_shard(last.shard)
        recent = shard.since(last, (last.last_scored or 0) - limits.memory)
        rows = shard.select(recent, "account_scores", pc.field("id").isin(ids)).to_pylist()
        latest += {each["id"]: each for each in rows}.values()
    return {each["id"]: each for each in sorted(latest, key=lambda each: each["score"])}
