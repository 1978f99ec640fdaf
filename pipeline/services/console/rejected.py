"""The rejected records in the console's index: a count of all, and the latest of each reason."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from ....streams.errors import DeftstreamError
from ....streams.ingest.serde import Decoder
from ....streams.ingest.values import as_text
from ....streams.records import InvalidRecord
from ...archive import Archive, Commit
from ...config import Config
from ...sources import decoder_for
from .queries import Page, QueryString, Queue, Row, SqlCursor

KEPT = 10_000  # of each reason
_KEPT_BYTES = 4_096
_ON_A_PAGE = 50

# read_at: When the record's commit was made. One that does not say has when it last got an edge.
TABLES = """
CREATE TABLE rejected_counts (shard BIGINT, sequence BIGINT, reason TEXT, count BIGINT);
CREATE TABLE rejected (
    shard BIGINT, sequence BIGINT, read_at TIMESTAMP, reason TEXT, detail TEXT, topic TEXT,
    partition INTEGER, "offset" BIGINT, value BLOB, value_size BIGINT
);
"""
_NEWEST_FIRST = 'read_at DESC NULLS LAST, sequence DESC, shard, topic, partition, "offset" DESC'
# JSON may escape what is not ASCII, and so does DuckDB in a value that is not whole UTF-8.
_MATCHING = """FROM rejected WHERE coalesce(reason = $reason, true) AND coalesce(list_bool_or([
    contains(lower(concat(detail, ' ', coalesce(try(decode(value)), value::TEXT))), lower(spelt))
    FOR spelt IN [$q::TEXT, $escaped::TEXT, encode($q::TEXT)::TEXT]
]), true)"""


@dataclass(frozen=True, slots=True)
class RejectedFilters(QueryString):
    """The records of one `reason`, or whose content or cause holds the text `q`."""

    TAB: ClassVar[str] = "reason"

    reason: str | None = None
    q: str | None = None
    page: int = 1


def add(cursor: SqlCursor, shard: Archive, commits: list[Commit]) -> None:
    """Copy the rejected records of some commits."""
    commits = [each for each in commits if "rejected" in each.tables]
    for commit in commits:
        place = {"shard": commit.shard, "sequence": commit.sequence}
        rows = shard.rows(commit, "rejected")
        cursor.execute(
            "INSERT INTO rejected_counts SELECT $shard, $sequence, reason, count(*) FROM new "
            "GROUP BY reason",
            new=rows.select(["reason"]),
            **place,
        )
        cursor.execute(
            f"""INSERT INTO rejected SELECT $shard, $sequence, make_timestamp(nullif($read_at, 0)),
                reason, detail, topic, partition, "offset", value[:{_KEPT_BYTES}], value_size
            FROM new""",
            new=rows,
            read_at=commit.made_at,
            **place,
        )
    if commits:
        cursor.execute(
            f"""DELETE FROM rejected WHERE rowid IN (
                SELECT rowid FROM rejected
                QUALIFY row_number() OVER (PARTITION BY reason ORDER BY {_NEWEST_FIRST}) > {KEPT}
            )"""
        )


def counts(cursor: SqlCursor) -> list[Row]:
    """The `count` of the records of each `reason`, and when the `latest` was read."""
    return cursor.rows(
        """FROM (SELECT reason, sum(count)::BIGINT AS count FROM rejected_counts GROUP BY reason)
        LEFT JOIN (SELECT reason, max(read_at) AS latest FROM rejected GROUP BY reason)
            USING (reason)
        ORDER BY count DESC, reason"""
    )


def find(cursor: SqlCursor, config: Config, filters: RejectedFilters) -> Queue:
    """A page of records, each with its `id` if that can be told, and its `content` as text."""
    text = filters.q
    wanted = {"reason": filters.reason, "q": text, "escaped": text and json.dumps(text)[1:-1]}
    total = cursor.row(f"SELECT count(*) AS total {_MATCHING}", **wanted)["total"]
    shown, decoder = Page.of(filters.page, total, _ON_A_PAGE), decoder_for(config)
    records = cursor.rows(f"{_MATCHING} ORDER BY {_NEWEST_FIRST} {shown.sql}", **wanted)
    for record in records:
        record |= _read(record["value"], record["topic"], decoder, config)
    by_reason = {each["reason"]: each["count"] for each in counts(cursor)}
    by_view: Any = {None: sum(by_reason.values()), **by_reason}
    return Queue(by_view, records, shown)


def _read(value: bytes, topic: str, decoder: Decoder, config: Config) -> Row:
    """As much of a message as can be read."""
    id, kind, reader = None, config.input_topics.get(topic, "edges"), decoder.deserializer
    with suppress(InvalidRecord, DeftstreamError):
        record, value = reader.record(value, topic), reader.as_json(value, topic)
        if field := decoder.form_of(kind, record).validator.field("id"):
            id = as_text(field.path.get(record))
    return {"id": id, "content": value.decode(errors="backslashreplace")}
