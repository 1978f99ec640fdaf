"""What an alert's accounts did around it, and the layout in which the page draws their partners."""

import math
from collections import defaultdict
from dataclasses import dataclass

import pyarrow.compute as pc

from ....streams.records import FeatureNames
from ...archive import MOVED, Archive, account_activity
from .labels import ShardLabels
from .queries import Row, SqlCursor
from .window_range import WindowRange, as_they_stand

# How far a page reads, to stay quick whatever the archive's size: (edges, windows).
_MAX_BACK, _MAX_AHEAD = (5_000_000, 1_000), (1_000_000, 200)
_ROWS_BEFORE, _ROWS_AFTER = 10, 4
_PARTNERS = 12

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
        links: Totals for each account, partner and direction, up to the alert's window. Only the
            partners that matter most are included.
        partners: How many partners there are in all.
        features: The alerted payment's own features, by name.
    """

    windows: tuple[int, int]
    accounts: list[Account]
    links: list[Row]
    partners: int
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

    links = cursor.rows(
        f"""
        WITH links AS (
            SELECT account, partner, paid, count(*) AS count, sum(moved) AS amount,
                count(*) FILTER (label = 1) AS illicit, count(score) AS alerts,
                max("window") = $window AS now, max(time) AS latest
            FROM activity WHERE "window" <= $window GROUP BY account, partner, paid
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
        **parameters,
    )
    accounts = [_account(cursor, id, parameters) for id in ids]
    partners = links[0]["partners"] if links else 0
    features = _features(archive, commits, alert, names)
    return AccountActivity((first, last), accounts, links, partners, features)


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


WIDTH = 1000
_ROW_HEIGHT, _MIN_HEIGHT = 32, 200
_ALERTED_RADIUS, _PARTNER_RADIUS = 15, 7


@dataclass(frozen=True, slots=True)
class AccountCircle:
    """An account's circle. `side` is where its name is written."""

    account: str
    x: float
    y: float
    side: str
    radius: int = _PARTNER_RADIUS


@dataclass(frozen=True, slots=True)
class PairArrow:
    """The payments from one account to another: an SVG `path`, and their totals in `link`."""

    path: str
    src: str
    dst: str
    link: Row


@dataclass(frozen=True, slots=True)
class GraphLayout:
    """A drawing `WIDTH` wide. The alert's own accounts are its first `nodes`."""

    height: float
    nodes: list[AccountCircle]
    arrows: list[PairArrow]


def lay_out(alerted: list[str], links: list[Row]) -> GraphLayout:
    """Place the `alerted` accounts in the middle, and their partners around them.

    Two accounts have their own partners on the outside, and those that they share in between. One
    account has its payers on the left, and the others on the right.
    """
    known: dict[str, set[str | bool]] = defaultdict(set)
    for link in (each for each in links if each["partner"] not in alerted):
        known[link["partner"]].add(link["account"] if len(alerted) == 2 else link["paid"])
    left, right = ({alerted[0]}, {alerted[1]}) if len(alerted) == 2 else ({False}, {True})
    columns: dict[str, list[str]] = {"left": [], "right": [], "between": []}
    for partner, by in known.items():
        side = "left" if by == left else "right" if by == right or len(alerted) == 1 else "between"
        columns[side].append(partner)

    half = -(-len(columns["between"]) // 2)
    tallest = max(len(columns["left"]), len(columns["right"]), 2 * (1.4 * half + 1.5))
    middle = (height := max(_ROW_HEIGHT * (tallest + 1), _MIN_HEIGHT)) / 2
    places = (0.37, 0.63) if len(alerted) == 2 else (0.5,)
    nodes = [
        AccountCircle(id, WIDTH * x, middle, "below", _ALERTED_RADIUS)
        for id, x in zip(alerted, places, strict=True)
    ]
    for side, way in (("left", -1), ("right", 1)):
        for n, partner in enumerate(columns[side]):
            y = _ROW_HEIGHT * (n - (len(columns[side]) - 1) / 2)
            x = WIDTH * (0.5 + way * 0.34) - way * y * y / 600  # an arc
            nodes.append(AccountCircle(partner, x, middle + y, side))
    for n, partner in enumerate(columns["between"]):
        way = 1 if n % 2 else -1
        y = middle + way * _ROW_HEIGHT * (1.4 * (n // 2) + 1.7)
        nodes.append(AccountCircle(partner, WIDTH / 2, y, "below" if way > 0 else "above"))

    at, arrows = {node.account: node for node in nodes}, {}
    for link in links:
        src, dst = (link["account"], link["partner"])[:: 1 if link["paid"] else -1]
        if src != dst:
            arrows.setdefault((src, dst), PairArrow(_curve(at[src], at[dst]), src, dst, link))
    return GraphLayout(height, nodes, list(arrows.values()))


def _curve(src: AccountCircle, dst: AccountCircle) -> str:
    """An SVG path, bent a little so that a pair's two directions stay apart."""
    length = math.hypot(dx := dst.x - src.x, dy := dst.y - src.y)
    bend = (src.x + dst.x) / 2 + 10 * dy / length, (src.y + dst.y) / 2 - 10 * dx / length

    def rim(node: AccountCircle, gap: float) -> str:
        part = (node.radius + gap) / math.hypot(bend[0] - node.x, bend[1] - node.y)
        return f"{node.x + part * (bend[0] - node.x):.1f},{node.y + part * (bend[1] - node.y):.1f}"

    return f"M{rim(src, 1)} Q{bend[0]:.1f},{bend[1]:.1f} {rim(dst, 3)}"
