"""The cases' part of the console's index, and their queue, with the most money at risk first."""

from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa

from ....archive import UserAction
from ....cases import AlertKey, Casebook, places
from ..queries import QueryString, Queue, SqlCursor

_ADD_LOG = """
INSERT INTO placed SELECT n, case_id
    FROM (FROM new WHERE alert) JOIN alerts USING (shard, id, "window");
INSERT INTO merges SELECT case_id, unnest(merged), id, alert, time FROM new
"""
_MERGE = """
UPDATE placed SET case_id = survivor FROM survivors WHERE placed.case_id = survivors.case_id;
INSERT INTO changed_cases SELECT unnest([case_id, survivor]) FROM survivors
"""
_MOVE = """
CREATE OR REPLACE TEMP TABLE moved AS
    SELECT n, case_id FROM moves JOIN alerts USING (shard, id, "window");
INSERT INTO changed_cases SELECT case_id FROM placed SEMI JOIN moved USING (n);
INSERT INTO changed_cases SELECT case_id FROM moved;
DELETE FROM placed WHERE n IN (SELECT n FROM moved);
INSERT INTO placed FROM moved
"""
_MARK_RELABELLED = """
INSERT INTO changed_cases SELECT DISTINCT case_id FROM placed
WHERE n IN (SELECT n FROM alerts SEMI JOIN changed USING (id))
"""
_SUMMARISE = """
DELETE FROM cases WHERE case_id IN (FROM changed_cases);
INSERT INTO cases
    SELECT case_id, owner, coalesce(state, 'open'), count(n), count(n) FILTER (label IS NULL),
        count(n) FILTER (label = 1), count(n) FILTER (state = 'closed' AND closed_with.id IS NULL),
        round(sum(abs(amount) * coalesce(label, 1)), 6), max(score), min(time), max(time),
        report_due, report_reference
    FROM (FROM placed SEMI JOIN changed_cases USING (case_id))
    JOIN labelled_alerts USING (n)
    FULL JOIN handlings USING (case_id)
    LEFT JOIN closed_with USING (case_id, shard, id, "window")
    GROUP BY case_id, owner, state, report_due, report_reference;
DELETE FROM changed_cases
"""


class CaseIndex:
    """Keeps the tables of cases in step with the archive. The `Index` calls it, under its lock."""

    # placed: The case that holds the alert number `n` now.
    # merges: Each merge, with the payment or the account that caused it.
    # cases: One that somebody has acted on stays when its last alert leaves.
    # cases.new: The alerts that a closed case has gained.
    # cases.at_risk: The money in the alerts that have not been cleared.
    TABLES = """
    CREATE TABLE placed (n BIGINT, case_id TEXT);
    CREATE TABLE merges (case_id TEXT, merged TEXT, id TEXT, alert BOOLEAN, time BIGINT);
    CREATE TABLE changed_cases (case_id TEXT);
    CREATE TABLE cases (
        case_id TEXT, owner TEXT, state TEXT, alerts BIGINT, open BIGINT, fraud BIGINT, new BIGINT,
        at_risk DOUBLE, top DOUBLE, first BIGINT, last BIGINT,
        report_due DATE, report_reference TEXT
    );
    """

    def __init__(self) -> None:
        self.casebook = Casebook()

    def add_log(self, cursor: SqlCursor, log: pa.Table) -> None:
        """Take in some rows of `case_log`, whose alerts are in the index already."""
        if len(log):
            cursor.execute(_ADD_LOG, new=log)
        self.merge(cursor, log)

    def merge(self, cursor: SqlCursor, merges: pa.Table) -> None:
        """Take in the cases that have been `merged` into each `case_id`."""
        if merged := self.casebook.add_merges(merges):
            cursor.execute(_MERGE, survivors=self.casebook.survivors(merged))

    def add_actions(self, cursor: SqlCursor, actions: list[UserAction]) -> None:
        changed = pa.array(set().union(*map(self.casebook.add_action, actions)), pa.string())
        cursor.execute("INSERT INTO changed_cases FROM new", new=pa.table({"case_id": changed}))
        moves = (each for each in actions if (each.action, each.outcome) == ("move", "done"))
        self.apply_moves(cursor, [alert.key for each in moves for alert in each.alerts])

    def apply_moves(self, cursor: SqlCursor, alerts: list[AlertKey] | None = None) -> None:
        """Put some alerts, or all, where analysts have moved them."""
        if len(moves := self.casebook.moves(alerts)):
            cursor.execute(_MOVE, moves=moves)

    def summarise(self, cursor: SqlCursor) -> None:
        """Sum up the cases that have changed, or that hold an alert whose id is in `changed`."""
        cursor.execute(_MARK_RELABELLED)
        changed = cursor.table("SELECT DISTINCT case_id FROM changed_cases")["case_id"]
        if not len(changed):
            return
        casebook = self.casebook
        handled = casebook.handled().intersection(changed.to_pylist())
        closed_with = ((*key, id) for id in handled for key in casebook.handling(id).closed_with)
        cursor.execute(
            _SUMMARISE, handlings=casebook.handlings(handled), closed_with=places(closed_with)
        )

    @staticmethod
    def expire(cursor: SqlCursor) -> None:
        """Let go of the alerts that retention has removed."""
        cursor.execute(
            """INSERT INTO changed_cases SELECT case_id FROM placed ANTI JOIN alerts USING (n);
            DELETE FROM placed WHERE n NOT IN (SELECT n FROM alerts)"""
        )


_NAMED_ACCOUNTS = 3

_TO_REPORT = "(report_due IS NOT NULL AND report_reference IS NULL)"
# A closed case that has gained an alert needs looking at again.
_ACTIVE = f"((state != 'closed' AND alerts > 0) OR new > 0 OR {_TO_REPORT})"
_VIEWS = {
    "active": _ACTIVE,
    "unjudged": "open > 0",
    "mine": f"{_ACTIVE} AND lower(owner) = lower($user)",
    "unassigned": f"{_ACTIVE} AND owner IS NULL",
    "escalated": "state = 'escalated'",
    "to_report": _TO_REPORT,
    "new": "new > 0",
    "closed": "state = 'closed'",
    "all": "true",
}
_ORDERS = {
    "risk": "at_risk DESC NULLS LAST, open + fraud DESC",
    "newest": "last DESC",
    "alerts": "alerts DESC",
}
_SEARCHED = """(case_id IN $ids OR lower(owner) = lower(trim($q)) OR case_id IN (
    SELECT case_id FROM placed JOIN alerts USING (n) WHERE id IN $ids OR src IN $ids OR dst IN $ids
))"""
# The accounts of each case on a page, the busiest first, and the first reason of its top alert.
_DETAILS = f"""
WITH own AS MATERIALIZED (
    SELECT case_id, n, coalesce(src, id) AS src, dst, score
    FROM placed JOIN alerts USING (n) WHERE case_id IN (SELECT unnest($cases))
), parties AS (
    SELECT case_id, account, count(*) AS alerts
    FROM (SELECT case_id, unnest([src, dst]) AS account FROM own) WHERE account IS NOT NULL
    GROUP BY ALL
)
FROM (
    SELECT case_id, count(*) AS accounts,
        list(account ORDER BY alerts DESC, account)[:{_NAMED_ACCOUNTS}] AS named
    FROM parties GROUP BY case_id
) JOIN (
    SELECT case_id, arg_max(n, (score, -n)) AS top_alert FROM own GROUP BY case_id
) USING (case_id)
"""


@dataclass(frozen=True, slots=True)
class CaseFilters(QueryString):
    """The queue's query string. `q` is a case, an owner, an account or a transaction, in full."""

    q: str | None = field(default=None, metadata={"verbatim": True})
    view: Literal[
        "active", "unjudged", "mine", "unassigned", "escalated", "to_report", "new", "closed", "all"
    ] = "active"
    order: Literal["risk", "newest", "alerts"] = "risk"
    page: int = 1


def read_cases(cursor: SqlCursor, filters: CaseFilters, user: str, ids: list[str]) -> Queue:
    """The page that `filters` select for a user. `ids` are what `filters.q` may stand for.

    A row is one of the index's `cases`, with its `accounts`, some `named`, and a `reason`.
    """
    matching = f"FROM cases WHERE {_SEARCHED if filters.q else 'true'}"
    order = f"{_ORDERS[filters.order]}, top DESC, case_id"
    order = f"report_due, {order}" if filters.view == "to_report" else order
    queue = Queue.read(cursor, matching, _VIEWS, filters, order, q=filters.q, ids=ids, user=user)
    if queue.rows:
        details = cursor.rows(_DETAILS, cases=[each["case_id"] for each in queue.rows])
        reasons = cursor.rows(
            "SELECT n, reasons[1].text AS reason FROM alerts WHERE n IN (SELECT unnest($wanted))",
            wanted=[each["top_alert"] for each in details],
        )
        by_alert = {each["n"]: each for each in reasons}
        by_case = {each["case_id"]: each | by_alert[each["top_alert"]] for each in details}
        for row in queue.rows:
            row.update(by_case.get(row["case_id"], {"accounts": 0, "named": [], "reason": ""}))
    return queue
