"""What an alert's accounts did around it."""

from dataclasses import dataclass

import pyarrow.compute as pc

from ....streams.records import FeatureNames
from ...archive import ACTIVITY_COLUMNS, MOVED, Archive, account_activity
from .cases.payments import with_alerts
from .labels import ShardLabels
from .queries import Row, SqlCursor
from .window_range import WindowRange, as_they_stand

# How far a page reads, to stay quick whatever the archive's size: (edges, windows).
_MAX_BACK, _MAX_AHEAD = (5_000_000, 1_000), (1_000_000, 200)
_ROWS_BEFORE, _ROWS_AFTER = 10, 4
_DRAWN = 14  # of each account

# The furthest window in the direction `$way` that those limits allow.
_FURTHEST_WINDOW = """
SELECT "window" FROM (
    SELECT "window", sum(edges) OVER nearer - edges AS passed, count(*) OVER nearer AS place
    FROM windows WHERE shard = $shard AND ("window" - $window) * $way >= 0
    WINDOW nearer AS (ORDER BY "window" * $way)
) WHERE passed < $edges AND place <= $windows ORDER BY place DESC LIMIT 1
"""

# A row for each of the alert's accounts in each transaction. Its `label` and its `score` are those
# of its `subject`: the transaction itself or, under the node task, the partner.
_ACTIVITY = f"""
CREATE TEMP TABLE activity AS
WITH ends AS (
    SELECT *, src AS account, dst AS partner, true AS paid, dst_label AS label
    FROM found WHERE src IN $accounts
    UNION ALL
    SELECT *, dst, src, false, src_label FROM found WHERE dst IN $accounts AND src != dst
), named AS (
    SELECT *, if($kind = 'edge', id, partner) AS subject FROM ends
)
SELECT named.*, score FROM (SELECT *, {MOVED} AS moved FROM named) AS named
LEFT JOIN alerts ON (alerts.id, alerts."window", shard) = (subject, named."window", $shard)
"""
_AROUND = f"""
SELECT DISTINCT {", ".join(f'"{name}"' for name in ACTIVITY_COLUMNS)},
    if($kind = 'edge', label, NULL) AS label
FROM activity
WHERE NOT ($kind = 'edge' AND id = $id AND "window" = $window)
QUALIFY row_number() OVER (
    PARTITION BY account
    ORDER BY partner NOT IN $accounts, score IS NULL AND activity.label IS DISTINCT FROM 1,
        abs(time - $time), id
) <= {_DRAWN}
"""


@dataclass(frozen=True, slots=True)
class Account:
    """One of an alert's accounts.

    Attributes:
        totals: The totals of the account's payments made (True) and received (False).
        latest: The account's transactions around the time of the alert, the newest first.
    """

    id: str
    totals: dict[bool, Row]
    latest: list[Row]


@dataclass(frozen=True, slots=True)
class AccountActivity:
    """The history of an alert's accounts.

    Attributes:
        windows: The first and the last window that were read.
        around: The other payments to draw: the alerted and the illicit, and then the nearest.
        others: How many other payments there are in all.
        features: The alerted payment's own features, by name.
    """

    windows: tuple[int, int]
    accounts: list[Account]
    around: list[Row]
    others: int
    features: Row


def read_activity(
    cursor: SqlCursor, archive: Archive, labels: ShardLabels, alert: Row, names: FeatureNames
) -> AccountActivity:
    """Read the transactions of the alert's accounts from the archive, and sum them up."""
    ids = list(dict.fromkeys(alert[k] for k in (("src", "dst") if alert["src"] else ("id",))))
    parameters = {name: alert[name] for name in ("kind", "id", "time", "window", "shard")}
    first, last = (
        # A revision's alert may outlast its payment's window in the archive.
        cursor.row(_FURTHEST_WINDOW, way=way, edges=edges, windows=windows, **parameters).get(
            "window", alert["window"]
        )
        for way, (edges, windows) in ((-1, _MAX_BACK), (1, _MAX_AHEAD))
    )
    parameters |= {"first": first, "last": last, "accounts": ids}
    commits = WindowRange(first, last).commits(cursor).get(alert["shard"], range(0))
    found = account_activity(archive, commits, ids).filter(WindowRange(first, last).rows)
    found = as_they_stand(cursor, archive.for_shard(alert["shard"]), commits.start, found)
    for end in ("src", "dst"):
        subjects = found.set_column(0, "id", found["id" if alert["kind"] == "edge" else end])
        found = found.append_column(f"{end}_label", labels.of(cursor, subjects))
    cursor.execute(_ACTIVITY, found=found, **parameters)

    around = cursor.rows(_AROUND, **parameters)
    accounts = [_account(cursor, id, parameters) for id in ids]
    others = len(found) - (alert["kind"] == "edge" and alert["id"] in found["id"].to_pylist())
    features = _features(archive, commits, alert, names)
    return AccountActivity((first, last), accounts, with_alerts(cursor, around), others, features)


def _features(archive: Archive, commits: range, alert: Row, names: FeatureNames) -> Row:
    shown = names.links + names.categories + names.numbers
    if alert["kind"] != "edge" or not shown:
        return {}
    wanted = (pc.field("window") == alert["window"]) & (pc.field("id") == alert["id"])
    for row in archive.select(
        commits, "edges", wanted, ["links", "categories", "numbers"]
    ).to_pylist():
        values = (row["links"] or []) + row["categories"] + row["numbers"]
        return dict(zip(shown, values, strict=True))
    return {}


def _account(cursor: SqlCursor, account: str, parameters: Row) -> Account:
    totals = cursor.rows(
        """SELECT paid, count(*) AS count, sum(moved) AS amount, count(score) AS alerts,
            count(DISTINCT partner) AS partners, count(*) FILTER (label = 1) AS illicit
        FROM activity WHERE account = $account GROUP BY paid""",
        account=account,
    )
    latest = cursor.rows(
        f"""WITH own AS (FROM activity WHERE account = $account)
        (FROM own WHERE time > $time ORDER BY time, id LIMIT {_ROWS_AFTER}) UNION ALL
        (FROM own WHERE time <= $time ORDER BY time DESC, id = $id DESC, id LIMIT {_ROWS_BEFORE})
        ORDER BY time DESC, id""",
        account=account,
        **parameters,
    )
    return Account(account, {each["paid"]: each for each in totals}, latest)
