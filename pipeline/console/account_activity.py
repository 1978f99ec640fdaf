"""What an alert's accounts did around it, from the archive's edges."""

from dataclasses import dataclass

import pyarrow.compute as pc

from ...streams.records.columns import FeatureNames
from ..archive.account_activity import account_activity
from ..archive.archive import Archive
from .reader import Reader, Row

# How far a page reads, to stay quick whatever the archive's size: (edges, windows).
_BACK, _AHEAD = (5_000_000, 1_000), (1_000_000, 200)
_ROWS_BEFORE, _ROWS_AFTER = 10, 4
_PARTNERS = 12

_REACH = """
SELECT "window" FROM (
    SELECT "window", sum(edges) OVER nearer - edges AS passed, count(*) OVER nearer AS place
    FROM windows WHERE shard = $shard AND ("window" - $window) * $way >= 0
    WINDOW nearer AS (ORDER BY "window" * $way)
) WHERE passed < $edges AND place <= $windows ORDER BY place DESC LIMIT 1
"""

# A row for each of our accounts in each transaction. Labels are on `subject`.
_THEIRS = """
CREATE TEMP TABLE theirs AS
WITH ends AS (
    SELECT *, src AS account, dst AS partner, true AS paid FROM found WHERE src IN $accounts
    UNION ALL
    SELECT *, dst, src, false FROM found WHERE dst IN $accounts AND src != dst
), named AS (
    SELECT *, if($kind = 'edge', id, partner) AS subject FROM ends
    WHERE "window" BETWEEN $first AND $last
), known AS (
    SELECT id AS subject, arg_max_null(label, rank) AS label FROM labels
    WHERE id IN (SELECT subject FROM named) GROUP BY id
)
SELECT named.*, label, score FROM named LEFT JOIN known USING (subject)
LEFT JOIN alerts ON (alerts.id, alerts."window", shard) = (subject, named."window", $shard)
"""


@dataclass(frozen=True, slots=True)
class Account:
    """`totals` are by whether it `paid`; `latest` lie around the alert, the newest first."""

    id: str
    totals: dict[bool, Row]
    latest: list[Row]


@dataclass(frozen=True, slots=True)
class AccountActivity:
    """`links` sum up what passed between an `account` and its most telling `partner`s, by way,
    up to the alert's window. `partners` is how many there are in all, and `features` are the
    alerted payment's own, by name."""

    windows: tuple[int, int]
    accounts: list[Account]
    links: list[Row]
    partners: int
    features: Row


def read_dossier(
    reader: Reader, archive: Archive, alert: Row, names: FeatureNames
) -> AccountActivity:
    ids = list(dict.fromkeys(alert[k] for k in (("src", "dst") if alert["src"] else ("id",))))
    here = {name: alert[name] for name in ("kind", "id", "time", "window", "shard")}
    first, last = (
        reader.row(_REACH, way=way, edges=edges, windows=windows, **here)["window"]
        for way, (edges, windows) in ((-1, _BACK), (1, _AHEAD))
    )
    here |= {"first": first, "last": last, "accounts": ids}
    commits = reader.rows(
        """SELECT edges FROM commits WHERE shard = $shard
        QUALIFY first_open > $first
            AND coalesce(lag(first_open) OVER (ORDER BY sequence), $last) <= $last
        """,
        **here,
    )
    files = [each["edges"] for each in commits if each["edges"]]
    reader.rows(_THEIRS, found=account_activity(archive, files, ids), **here)

    links = reader.rows(
        f"""
        WITH links AS (
            SELECT account, partner, paid, count(*) AS count, sum(amount) AS amount,
                count(*) FILTER (label = 1) AS illicit, count(score) AS alerts,
                max("window") = $window AS now, max(time) AS latest
            FROM theirs WHERE "window" <= $window GROUP BY account, partner, paid
        ), ranked AS (
            SELECT account, partner, row_number() OVER (
                PARTITION BY account ORDER BY partner IN $accounts DESC,
                bool_or(now) DESC, sum(illicit + alerts) > 0 DESC, max(latest) DESC, partner
            ) AS place FROM links GROUP BY account, partner
        )
        SELECT links.*, (SELECT count(DISTINCT partner) FROM links WHERE partner NOT IN $accounts)
            AS partners
        FROM links WHERE partner IN (SELECT partner FROM ranked WHERE place <= {_PARTNERS})
        ORDER BY latest DESC, partner, account, paid
        """,
        **here,
    )
    accounts = [_account(reader, id, here) for id in ids]
    partners = links[0]["partners"] if links else 0
    features = _features(archive, files, alert, names)
    return AccountActivity((first, last), accounts, links, partners, features)


def _features(archive: Archive, files: list[str], alert: Row, names: FeatureNames) -> Row:
    if alert["kind"] != "edge" or not (names.numbers or names.categories):
        return {}
    wanted = (pc.field("window") == alert["window"]) & (pc.field("id") == alert["id"])
    for row in archive.select(files, "edges", wanted, ["categories", "numbers"]).to_pylist():
        values = row["categories"] + row["numbers"]
        return dict(zip(names.categories + names.numbers, values, strict=True))
    return {}


def _account(reader: Reader, account: str, here: Row) -> Account:
    totals = reader.rows(
        """SELECT paid, count(*) AS count, sum(amount) AS amount, count(score) AS alerts,
            count(DISTINCT partner) AS partners, count(*) FILTER (label = 1) AS illicit
        FROM theirs WHERE account = $account GROUP BY paid""",
        account=account,
    )
    latest = reader.rows(
        f"""WITH own AS (FROM theirs WHERE account = $account)
        (FROM own WHERE time > $time ORDER BY time, id LIMIT {_ROWS_AFTER}) UNION ALL
        (FROM own WHERE time <= $time ORDER BY time DESC, id = $id DESC, id LIMIT {_ROWS_BEFORE})
        ORDER BY time DESC, id""",
        account=account,
        **here,
    )
    return Account(account, {each["paid"]: each for each in totals}, latest)
