"""Accounts in a stream of payments: their labels, their risks and their queue."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from ....streams.ingest.serde import AccountTable
from ...archive import ACCOUNT_VERDICTS, Commit, UserAction
from ...config import SuspectLimits
from .queries import QueryString, Queue, Row, SqlCursor, id_table

# account_risks: Each account's last record of `account_scores`, if its risk is above 0.
# `who` is null for a label from the archive, where a console's own label comes again.
TABLES = """
CREATE TABLE account_labels (
    id TEXT, label TINYINT, known_at BIGINT, partition INTEGER, "offset" BIGINT, who TEXT
);
CREATE TABLE account_risks (
    id TEXT, "window" BIGINT, shard BIGINT, score DOUBLE, reasons STRUCT(code TEXT, text TEXT)[]
);
"""
DECIDED = (pc.field("kind") == "node") & pc.field("undecided").is_null()
COLUMNS = ["id", "label", "known_at", "partition", "offset"]

_LATEST = """(
FROM account_labels QUALIFY row_number() OVER (
    PARTITION BY id ORDER BY known_at DESC, partition DESC, "offset" DESC, who NULLS LAST
) = 1
)"""
# Of several shards' risks, the highest counts.
_RISKS = "(FROM account_risks QUALIFY row_number() OVER (PARTITION BY id ORDER BY score DESC) = 1)"
CONFIRMED = f"SELECT id FROM {_LATEST} WHERE label = 1"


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
    rows = cursor.rows(f"FROM {_LATEST} SEMI JOIN wanted USING (id)", wanted=id_table(ids))
    return {row["id"]: row for row in rows}


def add_risks(cursor: SqlCursor, scores: pa.Table) -> None:
    """Take in some new rows of `account_scores`."""
    if len(scores):
        cursor.execute(
            """DELETE FROM account_risks WHERE (shard, id) IN (SELECT shard, id FROM new);
            INSERT INTO account_risks BY NAME FROM (
                SELECT id, "window", shard, score, reasons FROM new
                QUALIFY row_number() OVER (PARTITION BY shard, id ORDER BY position DESC) = 1
            ) WHERE score > 0""",
            new=scores.append_column("position", pa.array(range(len(scores)))),
        )


def drop_stale_risks(cursor: SqlCursor, last: Commit, limits: SuspectLimits) -> None:
    """A risk that still holds is published again within the graph's memory."""
    cursor.execute(
        'DELETE FROM account_risks WHERE shard = $shard AND "window" < $oldest',
        shard=last.shard,
        oldest=(last.last_scored or 0) - limits.memory,
    )


def risks_of(cursor: SqlCursor, ids: Iterable[str]) -> dict[str, Row]:
    """The risks of those of some accounts that have any."""
    rows = cursor.rows(f"FROM {_RISKS} SEMI JOIN wanted USING (id)", wanted=id_table(ids))
    return {row["id"]: row for row in rows}


_RANKED = f"""
SELECT id, "window", coalesce(score, 0) AS score, reasons, label, known_at, who
FROM {_RISKS} FULL JOIN {_LATEST} USING (id)
"""
_VIEWS = {
    "open": "score > 0 AND label IS DISTINCT FROM 1",
    "confirmed": "label = 1",
    "cleared": "label = 0",
}


@dataclass(frozen=True, slots=True)
class AccountFilters(QueryString):
    view: Literal["open", "confirmed", "cleared"] = "open"
    whose: Literal["ours", "all"] = "ours"
    page: int = 1


def read_accounts(cursor: SqlCursor, filters: AccountFilters, table: AccountTable | None) -> Queue:
    """The page that `filters` select. With no `table` of accounts, all count as ours."""
    ranked = cursor.table(_RANKED)
    if table and filters.whose == "ours":
        ids: Any = ranked["id"].to_pylist()
        ranked = ranked.filter(table.are_ours(ids))
    order = "score DESC, known_at DESC, id"
    queue = Queue.read(cursor, "FROM ranked", _VIEWS, filters, order, ranked=ranked)
    ids = [each["id"] for each in queue.rows]
    for row, owner in zip(
        queue.rows, table.owners_of(ids) if table else [None] * len(ids), strict=True
    ):
        row["owner"] = owner
    return queue
