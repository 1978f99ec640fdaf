"""Finds any payment, by its own id, an account's or a link's, whether or not it raised an alert."""

from dataclasses import dataclass
from itertools import compress
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from ....streams.ingest.serde import AccountTable
from ....streams.windowing import FOREVER, NEVER
from ...archive import ACTIVITY_COLUMNS, DecisionFiles, archived_forms, last_with_open_rows
from ...config import Config
from .accounts import latest_account_labels, risks_of
from .backend import AppContext
from .labels import add_authors
from .queries import Row, SqlCursor
from .window_range import WindowRange, payments_in, with_shard

_ON_A_PAGE = 50
_MOST_ACCOUNTS = 20
_READS = 4  # of a `WindowRange` each, after which the user is asked whether to go further back
_KEY = ["shard", "id", "window"]

# A payment that `serve` has decided may have yet to reach the worker, or may never.
_LISTED = f"""
SELECT * FROM (
    SELECT *, 'closed' AS stage FROM closed
    UNION ALL BY NAME SELECT *, 'open' AS stage FROM open
    UNION ALL BY NAME SELECT DISTINCT *, 'decided' AS stage FROM decided
        ANTI JOIN closed USING (id, time) ANTI JOIN open USING (id, time)
) WHERE "window" BETWEEN $first AND $last
QUALIFY row_number() OVER (PARTITION BY shard, id, time ORDER BY stage) = 1
ORDER BY "window" DESC, time DESC, id, shard LIMIT {_ON_A_PAGE + 1} OFFSET $skip
"""


@dataclass(frozen=True, slots=True)
class PaymentsFound:
    """A page of payments, the latest first.

    Attributes:
        payments: Each has its `label` and, or else None: its `score`, the `rule_hit` at its
            window's close, its `alert` and the `decision` of `serve`.
        account_scores: Where accounts are scored, the latest scores of the account in question.
        accounts: Where payments are scored, the `id` of each account that the text may name, or
            that uses the link, with its `label`, its `risk` and its `owner`, or None for each.
        further: If the search can go on, the arguments `before` and `skip` with which it does.
        since: The first window that was searched, if the archive has earlier ones.
    """

    payments: list[Row]
    account_scores: list[Row]
    accounts: list[Row]
    further: dict[str, int] | None
    since: int | None


def search(
    cursor: SqlCursor,
    context: AppContext,
    by: Literal["payment", "account", "link"],
    text: str,
    before: int | None = None,
    skip: int = 0,
) -> PaymentsFound:
    """The payments with an id, of an account or with a link, up to the window `before`.

    An owner's id counts as a link of all their accounts' payments. The first `skip` are left out.
    """
    ids, last = ids_meant_by(text, context.config), FOREVER if before is None else before
    table = context.account_table() if by != "payment" else None
    parties = (table.owned_by(ids) if table else []) if by == "link" else ids
    where = pc.field("src").isin(pa.array(parties, pa.string()))
    where |= pc.field("dst").isin(pa.array(parties, pa.string()))
    for n in range(len(context.config.edges.links) if by == "link" else 0):
        where |= pc.list_element(pc.field("links"), n).isin(ids)
    where, enough = (pc.field("id").isin(ids), 1) if by == "payment" else (where, _ON_A_PAGE + 1)

    closed, first = payments_in(cursor, context.archive, WindowRange(0, -1), where), last + 1
    for _ in range(_READS):
        if len(closed) < skip + enough and (reach := WindowRange.within(cursor, NEVER, first - 1)):
            closed = pa.concat_tables([closed, payments_in(cursor, context.archive, reach, where)])
            first = reach.first
    has_earlier = bool(WindowRange.within(cursor, NEVER, first - 1))
    reach = WindowRange(first if has_earlier else NEVER, last)
    decisions = DecisionFiles(context.archive)
    rows = cursor.table(
        _LISTED,
        closed=closed,
        open=_open_payments(context, where, closed[:0]),
        decided=decisions.select(where & reach.rows, [*ACTIVITY_COLUMNS, "shard"]),
        first=reach.first,
        last=reach.last,
        skip=skip,
    )
    further = {"before": first - 1, "skip": 0} if has_earlier else None
    if len(rows) > _ON_A_PAGE:
        windows = rows["window"].to_numpy().tolist()
        same = windows[:-1].count(windows[-1])
        further = {"before": windows[-1] if same < _ON_A_PAGE else last}
        further["skip"] = same if same < _ON_A_PAGE else skip + same
    scores = []
    if by == "account" and context.config.task == "node":
        found = _select(cursor, context, "scores", ids, reach)
        scores = sorted(found, key=lambda each: -each["window"])[:_ON_A_PAGE]
    payments = _with_outcomes(cursor, context, rows[:_ON_A_PAGE]) if len(rows) else []
    if by == "link":  # whoever pays with it
        parties = list(dict.fromkeys(parties or [each["src"] for each in payments]))[
            :_MOST_ACCOUNTS
        ]
    accounts = []
    if by != "payment" and context.config.suspect_limits:
        accounts = _accounts(cursor, table, parties, payments)
    return PaymentsFound(payments, scores, accounts, further, first if has_earlier else None)


def ids_meant_by(text: str, config: Config) -> list[str]:
    """What the archive may have for a typed id. A space at its end may be a slip, or its own."""
    typed = (text, text.strip(), f"{text.strip()} ")
    return list(dict.fromkeys(id for each in typed for id in (each, *archived_forms(each, config))))


def _accounts(
    cursor: SqlCursor, table: AccountTable | None, ids: list[str], payments: list[Row]
) -> list[Row]:
    labels, risks = latest_account_labels(cursor, ids), risks_of(cursor, ids)
    known = {*labels, *risks, *(each[end] for each in payments for end in ("src", "dst"))}
    known |= set(compress(ids, table.are_ours(ids))) if table else set()
    found = sorted(known.intersection(ids))
    owners = table.owners_of(found) if table else [None] * len(found)
    return [
        {"id": id, "label": labels.get(id), "risk": risks.get(id), "owner": owner}
        for id, owner in zip(found, owners, strict=True)
    ]


def _open_payments(context: AppContext, where: pc.Expression, none: pa.Table) -> pa.Table:
    """The matching edges whose windows have yet to close."""
    parts = [none]
    for shard in context.archive.shards():
        _, rows = last_with_open_rows(shard, "edges")
        parts.append(with_shard(rows.filter(where).select(ACTIVITY_COLUMNS), shard.shard))
    return pa.concat_tables(parts)


def _with_outcomes(cursor: SqlCursor, context: AppContext, rows: pa.Table) -> list[Row]:
    """Some payments, each with what was made of it."""
    payments = rows.to_pylist()
    nothing = dict.fromkeys(("label", "score", "rule_hit", "alert", "decision"))
    if context.config.task == "node":
        return [nothing | each for each in payments]

    ids, windows = [each["id"] for each in payments], [each["window"] for each in payments]
    reach = WindowRange(min(windows), max(windows))
    alerts = cursor.rows(
        "FROM labelled_alerts LEFT JOIN placed USING (n) WHERE id IN $ids", ids=ids
    )
    found = {
        "score": _select(cursor, context, "scores", ids, reach),
        "rule_hit": _select(cursor, context, "rule_hits", ids, reach),
        "alert": alerts,
        "labelled": context.labels_of(cursor, rows).to_pylist(),
    }
    by_key = {name: {_key(row): row for row in each} for name, each in found.items()}
    # A late payment is in another window than its decision, which is in that of its time.
    times = [context.config.spec.index(each["time"]) for each in payments]
    decided = WindowRange(min(times), max(windows)).rows & pc.field("id").isin(ids)
    names = ["id", "time", "decided_at", "action", "score", "rules", "reasons", "model", "stale"]
    decisions = DecisionFiles(context.archive).select(decided, names).to_pylist()
    by_payment = {(each["id"], each["time"]): each for each in reversed(decisions)}
    for payment in payments:
        payment |= {name: each.get(_key(payment)) for name, each in by_key.items()}
        payment["label"] = (payment.pop("labelled") or nothing)["label"]
        payment["decision"] = by_payment.get((payment["id"], payment["time"]))
    add_authors(cursor, payments)
    return payments


def _select(
    cursor: SqlCursor, context: AppContext, table: str, ids: list[str], reach: WindowRange
) -> list[Row]:
    """A table's rows with some ids. A backlog's scores are in later commits than its edges."""
    rows, where = [], pc.field("id").isin(ids) & reach.rows
    for shard, commits in reach.commits(cursor).items():
        onwards = range(commits.start, context.index.last[shard].sequence + 1)
        rows += context.archive.for_shard(shard).select(onwards, table, where).to_pylist()
    return rows


def _key(row: Row) -> tuple[object, ...]:
    return tuple(row[name] for name in _KEY)
