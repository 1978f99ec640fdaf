"""The queue of cases, with the most money at risk first."""

from dataclasses import dataclass
from typing import Literal

from ..filters import QueryString
from ..paging import Page
from ..sql import Row, SqlCursor

_ON_A_PAGE = 25
_NAMED_ACCOUNTS = 3

# A closed case that has gained an alert needs looking at again.
_ACTIVE = "(state != 'closed' OR new > 0)"
_VIEWS = {
    "active": _ACTIVE,
    "unjudged": f"{_ACTIVE} AND open > 0",
    "mine": f"{_ACTIVE} AND owner = $user",
    "unassigned": f"{_ACTIVE} AND owner IS NULL",
    "escalated": "state = 'escalated'",
    "new": "new > 0",
    "closed": "state = 'closed'",
    "all": "true",
}
_ORDERS = {
    "risk": "at_risk DESC NULLS LAST, open + fraud DESC",
    "newest": "last DESC",
    "alerts": "alerts DESC",
}
_SEARCHED = """(lower(case_id) = lower($q) OR lower(owner) = lower($q) OR case_id IN (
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

    q: str | None = None
    view: Literal[
        "active", "unjudged", "mine", "unassigned", "escalated", "new", "closed", "all"
    ] = "active"
    order: Literal["risk", "newest", "alerts"] = "risk"
    page: int = 1


@dataclass(frozen=True, slots=True)
class CaseQueue:
    """One page of the queue.

    Attributes:
        counts: The number of matching cases in each view.
        cases: Rows of the index's `cases`, each with its `accounts`, some `named`, and a `reason`.
    """

    counts: Row
    cases: list[Row]
    page: Page


def read_cases(cursor: SqlCursor, filters: CaseFilters, user: str, ids: list[str]) -> CaseQueue:
    """The page that `filters` select for a user. `ids` are the archive's forms of `filters.q`."""
    values = {"q": filters.q, "ids": ids, "user": user}
    matching = f"FROM cases WHERE {_SEARCHED if filters.q else 'true'}"
    by_view = ", ".join(f'count(*) FILTER ({sql}) AS "{view}"' for view, sql in _VIEWS.items())
    counts = cursor.row(f"SELECT {by_view} {matching}", **values)
    page = Page.of(filters.page, counts[filters.view], _ON_A_PAGE)
    cases = cursor.rows(
        f"""{matching} AND {_VIEWS[filters.view]}
        ORDER BY {_ORDERS[filters.order]}, top DESC, case_id {page.sql}""",
        **values,
    )
    if cases:
        details = cursor.rows(_DETAILS, cases=[each["case_id"] for each in cases])
        reasons = cursor.rows(
            "SELECT n, reasons[1].text AS reason FROM alerts WHERE n IN (SELECT unnest($wanted))",
            wanted=[each["top_alert"] for each in details],
        )
        by_alert = {each["n"]: each for each in reasons}
        by_case = {each["case_id"]: each | by_alert[each["top_alert"]] for each in details}
        cases = [each | by_case[each["case_id"]] for each in cases]
    return CaseQueue(counts, cases, page)
