"""The payments that `serve` has held: their part of the console's index, and their queue."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import asdict

from ....streams.records import Resolution
from ...archive import HELD_DECISIONS, Archive, Commit
from ...cases import held_alerts
from .cases.index import CaseIndex
from .queries import QueryString, Queue, Row, SqlCursor

# held: Each held payment's first decision.
#   n: The number of its alert: its own, until one from a close has `joined` it.
#   searched: The first commit that has yet to be searched for its `close_score`.
_TABLES = """
CREATE TABLE held AS SELECT *, '' AS case_id, 0::BIGINT AS n, false AS joined,
    NULL::DOUBLE AS close_score, NULL::BIGINT AS searched
FROM no_decisions;
CREATE TABLE resolutions (shard BIGINT, id TEXT, outcome TEXT, who TEXT, resolved_at TIMESTAMPTZ);
CREATE VIEW resolved_holds AS FROM held LEFT JOIN resolutions USING (shard, id)
"""
_UNKNOWN = """
FROM decisions ANTI JOIN held USING (shard, id)
QUALIFY row_number() OVER (PARTITION BY shard, id ORDER BY decided_at) = 1
"""
_ADD = """
CREATE OR REPLACE TEMP TABLE added AS SELECT *, nextval('numbers') AS n FROM new;
INSERT INTO held BY NAME SELECT decisions.*, case_id, n, false AS joined
    FROM decisions JOIN added USING (shard, id);
INSERT INTO alerts BY NAME SELECT * EXCLUDE (case_id) FROM added;
INSERT INTO placed SELECT n, case_id FROM added;
INSERT INTO changed SELECT id FROM added
"""
_FIND_TWINS = """
CREATE OR REPLACE TEMP TABLE twins AS
    SELECT held.n AS own, alerts.n, held.case_id AS held_in, placed.case_id, shard, id,
        alerts."window"
    FROM (FROM held WHERE NOT joined) AS held JOIN alerts USING (shard, id, src, dst)
    LEFT JOIN placed ON placed.n = alerts.n WHERE alerts.n != held.n
    QUALIFY row_number() OVER (PARTITION BY held.n ORDER BY alerts.n) = 1
"""
_JOIN = """
INSERT INTO changed_cases SELECT case_id FROM placed WHERE n IN (SELECT own FROM twins);
INSERT INTO changed SELECT id FROM twins;
INSERT INTO placed SELECT n, held_in FROM twins WHERE case_id IS NULL;
DELETE FROM placed WHERE n IN (SELECT own FROM twins);
DELETE FROM alert_labels WHERE n IN (SELECT own FROM twins);
DELETE FROM alerts WHERE n IN (SELECT own FROM twins);
UPDATE held SET n = twins.n, joined = true FROM twins WHERE held.n = twins.own
"""
# What servers and analysts have done to held payments, in the form of updates.
AS_UPDATES = """(
    SELECT id, src, dst, time, NULL::DOUBLE AS amount, NULL::DOUBLE AS original_amount,
        original_currency,
        if(outcome = 'released', 'completed', 'declined') AS status
    FROM resolved_holds WHERE action = 'block' OR outcome = 'rejected'
)"""
_SEARCHED_WINDOWS = 32  # after its own, in which a payment that came late may yet be scored
_UNSCORED = f"""
SELECT id, n, coalesce(searched, (
    SELECT min(sequence) FROM commits WHERE shard = $shard AND first_open > held."window"
)) AS searched
FROM held WHERE shard = $shard AND close_score IS NULL AND "window" < $first_open
    AND (searched IS NULL OR searched <= $last AND "window" >= $first_open - {_SEARCHED_WINDOWS})
"""
_ADD_SCORES = """
UPDATE held SET searched = found.searched, close_score = found.score
FROM found WHERE held.n = found.n
"""


def create_tables(cursor: SqlCursor) -> None:
    cursor.execute(_TABLES, no_decisions=HELD_DECISIONS.empty_table())


def add_decisions(cursor: SqlCursor, decisions: pa.Table) -> bool:
    """Give a case to each `HELD` decision that is new here, and say whether any is."""
    if len(new := cursor.table(_UNKNOWN, decisions=decisions)):
        cursor.execute(_ADD, decisions=new, new=held_alerts(new))
    return bool(len(new))


def add_resolutions(cursor: SqlCursor, resolutions: list[Resolution]) -> None:
    rows = pa.Table.from_pylist(list(map(asdict, resolutions)))
    cursor.execute("INSERT INTO resolutions BY NAME FROM new", new=rows)


def join_alerts(cursor: SqlCursor, cases: CaseIndex) -> None:
    """Let the alerts of closes take the places of the held payments' own."""
    cursor.execute(_FIND_TWINS)
    if twins := cursor.rows("FROM twins"):
        cursor.execute(_JOIN)
        merges = "SELECT case_id, [held_in] AS merged FROM twins WHERE case_id IS NOT NULL"
        cases.merge(cursor, cursor.table(merges))
        cases.apply_moves(cursor, [(each["shard"], each["id"], each["window"]) for each in twins])


def add_close_scores(cursor: SqlCursor, shard: Archive, last: Commit) -> None:
    """Find the scores that held payments got when their windows closed."""
    place = {"shard": last.shard, "last": last.sequence, "first_open": last.progress.first_open}
    if not len(wanted := cursor.table(_UNSCORED, **place)):
        return
    commits = range(max(pc.min(wanted["searched"]).as_py() or 0, last.start), last.sequence + 1)
    where = pc.field("id").isin(wanted["id"].combine_chunks())
    found = cursor.table(
        """SELECT n, any_value(score) AS score, $last + 1 AS searched
        FROM wanted LEFT JOIN scores USING (id) GROUP BY n""",
        wanted=wanted,
        scores=shard.select(commits, "scores", where, ["id", "score"]),
        **place,
    )
    cursor.execute(_ADD_SCORES, found=found)


_VIEWS = {
    "waiting": "outcome IS NULL AND action = 'review'",
    "blocked": "outcome IS NULL AND action = 'block'",
    "answered": "outcome IS NOT NULL",
}
_ORDERS = {"waiting": "decided_at", "blocked": "decided_at DESC", "answered": "resolved_at DESC"}
_SHOWN = """
SELECT hold.* EXCLUDE (case_id, status, amount, original_amount, original_currency),
    placed.case_id, alerts.status, alerts.amount, alerts.original_amount, alerts.original_currency,
    epoch(coalesce(resolved_at, now()) - decided_at) AS waited_s
FROM resolved_holds AS hold JOIN alerts USING (n) LEFT JOIN placed USING (n)
"""


@dataclass(frozen=True, slots=True)
class HoldFilters(QueryString):
    view: Literal["waiting", "blocked", "answered"] = "waiting"
    page: int = 1


def read_holds(cursor: SqlCursor, filters: HoldFilters) -> Queue:
    return Queue.read(cursor, _SHOWN, _VIEWS, filters, f"{_ORDERS[filters.view]}, id")


def holds_among(cursor: SqlCursor, alerts: list[int]) -> list[Row]:
    """The held payments among some alerts, given by their numbers."""
    wanted = pa.table({"n": pa.array(alerts, pa.int64())})
    return cursor.rows(f"{_SHOWN} WHERE n IN (FROM wanted) ORDER BY decided_at", wanted=wanted)
