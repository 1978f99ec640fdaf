"""The alert queue: which alerts match, and the accounts under which they are filed."""

from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, date, datetime, time
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from ....streams.records import DAY, TimeAxis
from ...archive import archived_forms
from ...config import Config
from .labels import add_authors
from .queries import Errors, Page, QueryString, Queue, Row, SqlCursor, count_views

ACCOUNTS_ON_A_PAGE = 20
_ALERTS_OF_AN_ACCOUNT = 3
_ALERTS_ON_A_PAGE = 50  # of a single account

_Step = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]

_CONDITIONS = {
    "q": "(contains(lower(id), lower($q)) OR contains(lower(src), lower($q))"
    " OR contains(lower(dst), lower($q)))",
    "account": "(src = $account OR dst = $account OR (kind = 'node' AND id = $account))",
    "min_score": "score >= $min_score",
    "min_amount": "amount >= $min_amount",
    "model": "model = $model",
    "since": "time >= $since",
    "until": "time < $until",
}
_STATUSES = {"all": "true", "open": "label IS NULL", "fraud": "label = 1", "not_fraud": "label = 0"}
# An account's rank, and then that of each of its alerts. The highest come first.
_ORDERS = {
    "score": ("coalesce(max(score) FILTER (label IS NULL), max(score) - 2)", "score"),
    "newest": ("max(time)", "time"),
    "alerts": ("count(*)", "score"),
    "amount": ("round(coalesce(sum(abs(amount)), -1), 2)", "coalesce(abs(amount), 0)"),
}
_TOTALS = """
    count(*) AS alerts, count(*) FILTER (label IS NULL) AS open,
    count(*) FILTER (label = 1) AS fraud, sum(abs(amount)) AS amount, max(time) AS latest
"""
# Each alert is filed under one account, whatever its status, so that a verdict moves no alert.
_GROUPINGS = {
    "src": "SELECT *, coalesce(src, id) AS usual FROM matching",
    "dst": "SELECT *, coalesce(dst, id) AS usual FROM matching",
    # Under whichever end has more alerts, so that each shows once and a ring shows as a whole.
    "either": """
        WITH ends AS (
            SELECT account, count(*) AS alerts
            FROM (SELECT src AS account FROM matching UNION ALL SELECT dst FROM matching)
            GROUP BY account
        )
        SELECT matching.*, coalesce(if(payer.alerts > payee.alerts, src, dst), id) AS usual
        FROM matching
        LEFT JOIN ends AS payer ON payer.account = src
        LEFT JOIN ends AS payee ON payee.account = dst
    """,
}
# An account that is searched for in full has all its own alerts, and comes first.
_SEARCHED = """
    CASE WHEN src IN $exact THEN src WHEN dst IN $exact THEN dst ELSE usual END AS account,
    coalesce(src IN $exact OR dst IN $exact OR id IN $exact, false) AS exact
"""
_BAD_DATE = {"error": "That is not a date from the year 1 to 9999."}


@dataclass(frozen=True, slots=True)
class Filters(QueryString):
    """The queue's query string.

    Attributes:
        q: Text to find in the ids of alerts and accounts.
        since: The first day or step to show.
        until: The last, inclusive.
        by: Which of an edge's accounts it is grouped under.
    """

    TAB: ClassVar[str] = "status"

    q: str | None = None
    account: str | None = field(default=None, metadata={"verbatim": True})
    status: Literal["all", "open", "fraud", "not_fraud"] = "all"
    min_score: float | None = None
    min_amount: float | None = None
    model: str | None = None
    since: _Step | date | None = field(default=None, metadata=_BAD_DATE)
    until: _Step | date | None = field(default=None, metadata=_BAD_DATE)
    by: Literal["either", "src", "dst"] = "either"
    order: Literal["score", "newest", "alerts", "amount"] = "score"
    page: int = 1

    def mistakes(self, axis: TimeAxis, models: list[str]) -> Errors:
        """What is wrong with filters that are well formed, on a stream with some `models`."""
        errors = {}
        for name, bound in (("since", self.since), ("until", self.until)):
            if bound is not None and isinstance(bound, int) != axis.stepped:
                wanted = "step numbers" if axis.stepped else "dates, such as 2025-01-31"
                errors[name] = f"This stream's times are {wanted}."
        bounds: Any = (self.since, self.until)
        if not errors and None not in bounds and bounds[0] > bounds[1]:
            errors["until"] = "This is before From."
        if not 0 <= (self.min_score or 0) <= 1:
            errors["min_score"] = "Scores are from 0 to 1."
        if self.model and self.model not in models:
            errors["model"] = "No such version has raised an alert."
        return errors


def read_queue(cursor: SqlCursor, filters: Filters, config: Config) -> Queue:
    """The page of the queue that `filters` select.

    A row has the totals of the alerts that are filed under one account, with the first as `shown`,
    the account's `rank`, and the number of all matching alerts that are `on` it.
    """
    values, matching = _values(filters, config), _matching(filters)
    counts = count_views(cursor, matching, _STATUSES, **values)
    if filters.account is None:
        accounts, page = _page_of_accounts(cursor, filters, values)
    else:
        page = Page.of(filters.page, counts[filters.status], _ALERTS_ON_A_PAGE)
        accounts = _page_of_alerts(cursor, filters, values, page)
    wanted = [n for each in accounts for n in each["shown"]]
    alerts = cursor.rows("FROM labelled_alerts WHERE n IN (SELECT unnest($wanted))", wanted=wanted)
    add_authors(cursor, alerts)
    by_number = {each["n"]: each for each in alerts}
    for each in accounts:
        each["shown"] = [by_number[n] for n in each["shown"]]
    return Queue(counts, accounts, page)


def next_open(
    cursor: SqlCursor, filters: Filters, config: Config, alert: Row, rank: float | None
) -> Row:
    """The open alert that follows one in the queue, or else the queue's first. It may be empty.

    Verdicts move an account down the queue. So the queue goes on from the `rank` that the alert's
    account had when the analyst came to it.

    Returns:
        The alert, with the `rank` to pass on and the `page` that it is on.
    """
    filters = filters if filters.status == "all" else replace(filters, status="open")
    of_account, of_alert = _ORDERS[filters.order]
    position = f"row_number() OVER (ORDER BY exact DESC, rank DESC, account) / {ACCOUNTS_ON_A_PAGE}"
    return cursor.row(
        f"""{_filed(filters)}, accounts AS (
            SELECT *, {position} AS position FROM (
                SELECT account, bool_or(exact) AS exact, {of_account}::DOUBLE AS rank FROM filed
                WHERE {_STATUSES[filters.status]} OR n = $n GROUP BY account
            )
        ), here AS (
            SELECT account, accounts.exact, coalesce($rank, rank) AS rank, {of_alert} AS own
            FROM filed JOIN accounts USING (account) WHERE n = $n
        ), open AS (
            SELECT n, id, "window", shard, account, accounts.exact, rank, position,
                {of_alert} AS own
            FROM filed JOIN accounts USING (account) WHERE label IS NULL AND n != $n
        )
        SELECT id, "window", shard, if(open.account = here.account, here.rank, open.rank) AS rank,
            ceil(position)::BIGINT AS page
        FROM open LEFT JOIN here ON true
        ORDER BY CASE
            WHEN open.account = here.account THEN if((open.own, -n) < (here.own, -$n), 0, 2)
            WHEN (open.exact, open.rank, here.account) < (here.exact, here.rank, open.account)
                THEN 1
            ELSE 2
        END, position, open.own DESC, n LIMIT 1""",
        n=alert["n"],
        rank=rank,
        **_values(filters, config),
    )


def next_open_in_case(cursor: SqlCursor, case_id: str, alert: Row) -> Row:
    """The open alert that follows one on a case's page, or else its first. It may be empty."""
    return cursor.row(
        """FROM labelled_alerts SEMI JOIN (FROM placed WHERE case_id = $case_id) USING (n)
        WHERE label IS NULL AND n != $n
        ORDER BY (time, "window", id) < ($time, $window, $id), time, "window", id LIMIT 1""",
        case_id=case_id,
        **alert,
    )


def _page_of_accounts(cursor: SqlCursor, filters: Filters, values: Row) -> tuple[list[Row], Page]:
    """A page of accounts, each with its first few alerts."""
    of_account, status = _ORDERS[filters.order][0], _STATUSES[filters.status]
    cursor.execute(
        f"""CREATE OR REPLACE TEMP TABLE accounts AS {_filed(filters)}
        SELECT account, {_TOTALS}, bool_or(exact) AS exact, {of_account}::DOUBLE AS rank,
            max_by(n, {_first_shown(filters)}, {_ALERTS_OF_AN_ACCOUNT}) AS shown
        FROM filed WHERE {status} GROUP BY account""",
        **values,
    )
    total = cursor.row("SELECT count(*) AS total FROM accounts")["total"]
    page = Page.of(filters.page, total, ACCOUNTS_ON_A_PAGE)
    accounts = cursor.rows(f"FROM accounts ORDER BY exact DESC, rank DESC, account {page.sql}")
    on_each = cursor.rows(
        f"""SELECT party, count(*) AS alerts FROM (
            SELECT unnest(list_distinct([coalesce(src, id), dst])) AS party
            FROM ({_matching(filters)}) WHERE {status}
                AND (coalesce(src, id) IN $parties OR dst IN $parties)
        ) GROUP BY party""",
        parties=[each["account"] for each in accounts] or [""],
        **values,
    )
    counts = {each["party"]: each["alerts"] for each in on_each}
    return [each | {"on": counts[each["account"]]} for each in accounts], page


def _page_of_alerts(cursor: SqlCursor, filters: Filters, values: Row, page: Page) -> list[Row]:
    """A page of one account's alerts."""
    last = page.number * page.size
    return cursor.rows(
        f"""SELECT $account AS account, {_TOTALS}, count(*) AS "on", NULL AS rank,
            list(n ORDER BY {_first_shown(filters)} DESC)[{last - page.size + 1}:{last}] AS shown
        FROM ({_matching(filters)}) WHERE {_STATUSES[filters.status]} HAVING count(*) > 0""",
        **values,
    )


def _first_shown(filters: Filters) -> str:
    """The SQL by which an account's alerts are sorted. By score, the open ones come first."""
    of_alert = _ORDERS[filters.order][1]
    return "(label IS NULL, score, -n)" if of_alert == "score" else f"({of_alert}, -n)"


def _matching(filters: Filters) -> str:
    """The SQL for the alerts that pass every filter but `status`."""
    used = (sql for name, sql in _CONDITIONS.items() if getattr(filters, name) is not None)
    return f"""SELECT n, id, "window", shard, src, dst, time, score, amount, label,
        status, original_amount, original_currency
        FROM labelled_alerts WHERE {" AND ".join(["true", *used])}"""


def _filed(filters: Filters) -> str:
    """The SQL that names those alerts `filed`, each with its `account`, and `exact` or not."""
    filed = f"SELECT *, usual AS account, false AS exact FROM ({_GROUPINGS[filters.by]})"
    if filters.account is not None:
        filed = "SELECT *, $account AS account, false AS exact FROM matching"
    elif filters.q:
        filed = f"SELECT *, {_SEARCHED} FROM ({_GROUPINGS[filters.by]})"
    return f"WITH matching AS MATERIALIZED ({_matching(filters)}), filed AS ({filed})"


def _values(filters: Filters, config: Config) -> Row:
    return asdict(filters) | {
        "since": _ticks(filters.since, 0, config.axis),
        "until": _ticks(filters.until, 1, config.axis),
        "exact": [filters.q, *archived_forms(filters.q, config)] if filters.q else None,
    }


def _ticks(bound: date | int | None, after: int, axis: TimeAxis) -> int | None:
    """The start of a day or a step, moved on by `after` days or steps."""
    if bound is None:
        return None
    if isinstance(bound, int):
        return bound + after
    return axis.ticks(datetime.combine(bound, time(), UTC)) + after * DAY
