"""The alert queue: which alerts match, and the accounts under which they are filed."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, time
from typing import Annotated, Literal

import msgspec

from ...streams.errors import ConfigError
from ...streams.records.times import DAY, TimeAxis
from .sql import Row, SqlCursor

ACCOUNTS_ON_A_PAGE = 20
_ALERTS_OF_AN_ACCOUNT = 3
_ALERTS_ON_A_PAGE = 50  # of a single account

_Step = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]

_CONDITIONS = {
    "q": "(contains(lower(id), lower($q)) OR contains(lower(src), lower($q))"
    " OR contains(lower(dst), lower($q)))",
    "account": "(src = $account OR dst = $account OR (kind = 'node' AND id = $account))",
    "min_score": "score >= $min_score",
    "min_amount": "abs(amount) >= $min_amount",
    "model": "model = $model",
    "since": "time >= $since",
    "until": "time < $until",
}
_STATUSES = {"all": "true", "open": "label IS NULL", "fraud": "label = 1", "not_fraud": "label = 0"}
# How accounts are ordered, and then the alerts of each.
_ORDERS = {
    "score": ("top_open DESC NULLS LAST, top DESC", "(label IS NULL, score)"),
    "newest": ("latest DESC", "time"),
    "alerts": ("alerts DESC", "(label IS NULL, score)"),
    "amount": ("amount DESC NULLS LAST", "coalesce(abs(amount), 0)"),
}
_TOTALS = """
    count(*) AS alerts, count(*) FILTER (label IS NULL) AS open,
    count(*) FILTER (label = 1) AS fraud, max(score) AS top,
    max(score) FILTER (label IS NULL) AS top_open, sum(abs(amount)) AS amount, max(time) AS latest
"""
_GROUPINGS = {
    "src": "SELECT *, coalesce(src, id) AS account FROM matching",
    "dst": "SELECT *, coalesce(dst, id) AS account FROM matching",
    # Under whichever end has more alerts, so that each shows once and a ring shows as a whole.
    "either": """
        WITH ends AS (
            SELECT account, count(*) AS alerts
            FROM (SELECT src AS account FROM matching UNION ALL SELECT dst FROM matching)
            GROUP BY account
        )
        SELECT matching.*, coalesce(if(payer.alerts > payee.alerts, src, dst), id) AS account
        FROM matching
        LEFT JOIN ends AS payer ON payer.account = src
        LEFT JOIN ends AS payee ON payee.account = dst
    """,
}


@dataclass(frozen=True, slots=True)
class Filters:
    """The queue's query string.

    Attributes:
        q: Text to find in the ids of alerts and accounts.
        since: The first day or step to show.
        until: The last, inclusive.
        by: Which of an edge's accounts it is grouped under.
    """

    q: str | None = None
    account: str | None = None
    status: Literal["all", "open", "fraud", "not_fraud"] = "all"
    min_score: float | None = None
    min_amount: float | None = None
    model: str | None = None
    since: _Step | date | None = None
    until: _Step | date | None = None
    by: Literal["either", "src", "dst"] = "either"
    order: Literal["score", "newest", "alerts", "amount"] = "score"
    page: Annotated[int, msgspec.Meta(ge=1, le=10**9)] = 1

    @classmethod
    def parse(cls, arguments: Mapping[str, str]) -> "Filters":
        given = {k: v if k == "account" else v.strip() for k, v in arguments.items()}
        try:
            return msgspec.convert({k: v for k, v in given.items() if v}, cls, strict=False)
        except msgspec.ValidationError as error:
            raise ConfigError(f"A filter is not valid: {error}.".replace("$.", "")) from error

    def __post_init__(self) -> None:
        if not all(math.isfinite(each or 0) for each in (self.min_score, self.min_amount)):
            raise ValueError("the least score and amount must be numbers")

    @property
    def arguments(self) -> dict[str, object]:
        """The filters that differ from their defaults, for links."""
        usual = asdict(Filters())
        return {name: value for name, value in asdict(self).items() if value != usual[name]}


@dataclass(frozen=True, slots=True)
class Queue:
    """One page of the queue.

    Attributes:
        counts: The number of matching alerts of each status.
        accounts: Each account's totals, with its first alerts as `shown`.
        pages: How many pages there are in all.
    """

    counts: Row
    accounts: list[Row]
    pages: int


def read_queue(cursor: SqlCursor, filters: Filters, axis: TimeAxis) -> Queue:
    """The page of the queue that `filters` select."""
    values = asdict(filters)
    values["since"] = _ticks(filters.since, 0, axis)
    values["until"] = _ticks(filters.until, 1, axis)
    where = " AND ".join(
        ["true", *(sql for k, sql in _CONDITIONS.items() if values[k] is not None)]
    )
    by_status = ", ".join(f'count(*) FILTER ({sql}) AS "{k}"' for k, sql in _STATUSES.items())
    counts = cursor.row(f"SELECT {by_status} FROM labelled_alerts WHERE {where}", **values)

    matching = f"""WITH matching AS MATERIALIZED (
        SELECT n, id, src, dst, time, score, amount, label FROM labelled_alerts
        WHERE {where} AND {_STATUSES[filters.status]}
    )"""
    page = _page_of_accounts if filters.account is None else _page_of_alerts
    accounts = cursor.rows(f"{matching} {page(filters)}", **values)
    wanted = [n for each in accounts for n in each["shown"]]
    alerts = {
        row["n"]: row
        for row in cursor.rows(
            "FROM labelled_alerts WHERE n IN (SELECT unnest($wanted))", wanted=wanted
        )
    }
    for each in accounts:
        each["shown"] = [alerts[n] for n in each["shown"]]
    return Queue(counts, accounts, math.ceil(accounts[0]["pages"]) if accounts else 0)


def _page_of_accounts(filters: Filters) -> str:
    """The SQL for a page of accounts, each with its first few alerts."""
    accounts_order, alerts_order = _ORDERS[filters.order]
    return f"""SELECT account, {_TOTALS}, count(*) OVER () / {ACCOUNTS_ON_A_PAGE} AS pages,
        max_by(n, ({alerts_order}, -n), {_ALERTS_OF_AN_ACCOUNT}) AS shown
    FROM ({_GROUPINGS[filters.by]}) GROUP BY account ORDER BY {accounts_order}, account
    LIMIT {ACCOUNTS_ON_A_PAGE} OFFSET {(filters.page - 1) * ACCOUNTS_ON_A_PAGE}"""


def _page_of_alerts(filters: Filters) -> str:
    """The SQL for a page of one account's alerts."""
    (_, order), last = _ORDERS[filters.order], filters.page * _ALERTS_ON_A_PAGE
    return f"""SELECT $account AS account, {_TOTALS}, count(*) / {_ALERTS_ON_A_PAGE} AS pages,
        list(n ORDER BY ({order}, -n) DESC)[{last - _ALERTS_ON_A_PAGE + 1}:{last}] AS shown
    FROM matching HAVING count(*) > 0"""


def _ticks(bound: date | int | None, after: int, axis: TimeAxis) -> int | None:
    """The start of a day or a step, moved on by `after` days or steps."""
    if bound is None:
        return None
    if isinstance(bound, int) != axis.stepped:
        wanted = "step numbers" if axis.stepped else "dates, such as 2025-01-31"
        raise ConfigError(f"A filter is not valid: this stream's times are {wanted}.")
    if isinstance(bound, int):
        return bound + after
    return axis.ticks(datetime.combine(bound, time(), UTC)) + after * DAY
