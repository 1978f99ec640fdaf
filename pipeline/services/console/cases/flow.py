"""Draws a case's money through time: a lane for each account, an arrow for each payment."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from ..backend import AppContext
from ..queries import Row, SqlCursor, id_table
from ..window_range import WindowRange, payments_in
from .case import Case, accounts_of

MOST_FOLLOWED = 10
_MOST_LANES, _MOST_ARROWS = 40, 120
_OF_A_FOLLOWED = 12  # payments, the largest
_AMONG_PARTIES = 30
_MARGIN_DAYS = 14  # before the first alert and after the last, in which an account is followed

_WIDTH, _TOP, _RIGHT = 1180, 34, 20
_USUAL_HEIGHT, _LANE_HEIGHTS = 480, (19, 30)
_LEAST_GAP, _TICK_GAP = 8, 135
_LONGEST_NAME, _LETTER_WIDTH = 22, 7.5


@dataclass(frozen=True, slots=True)
class Lane:
    """An account's line. It `is_party` if any of the case's alerts names the account."""

    account: str
    y: float
    is_party: bool

    @property
    def name(self) -> str:
        """The account, cut in the middle if it is long."""
        text = self.account
        return text if len(text) <= _LONGEST_NAME else f"{text[:12]}…{text[-9:]}"


@dataclass(frozen=True, slots=True)
class PaymentArrow:
    """A payment, from its payer's lane at `y1` to its payee's at `y2`.

    Attributes:
        kind: A CSS class: "illicit", "licit" or "alerted" for an alert, and else "plain".
    """

    x: float
    y1: float
    y2: float
    width: float
    kind: str
    payment: Row


@dataclass(frozen=True, slots=True)
class Flow:
    """A drawing. Arrows are evenly spaced in the order of time, and `ticks` (x, text) date some.

    Attributes:
        left: The room for the accounts' names.
        left_out: The payments for which there was no room. The smallest give way.
    """

    width: float
    height: float
    left: float
    lanes: list[Lane]
    arrows: list[PaymentArrow]
    ticks: list[tuple[float, str]]
    left_out: int


def other_payments(
    cursor: SqlCursor, context: AppContext, case: Case, followed: Sequence[str]
) -> list[Row]:
    """The largest payments that are not the case's alerts: among its parties, and of `followed`."""
    if not case.alerts:
        return []
    spec, parties = context.config.spec, [each.account for each in case.parties]
    windows = [each["window"] for each in case.alerts]
    margin = spec.count(_MARGIN_DAYS * context.config.axis.day) if followed else 0
    reach = WindowRange.within(cursor, min(windows) - margin, max(windows) + margin)
    src, dst, window = pc.field("src"), pc.field("dst"), pc.field("window")
    during = (window >= min(windows)) & (window <= max(windows))
    wanted = src.isin(parties) & dst.isin(parties) & during
    if followed:
        wanted |= src.isin(followed) | dst.isin(followed)
    found = payments_in(cursor, context.archive, reach, wanted)
    values = {"parties": parties, "alerted": [a["id"] for a in case.alerts if a["kind"] == "edge"]}
    largest = """FROM found WHERE NOT list_contains($alerted::TEXT[], id) AND {}
        ORDER BY abs(amount) DESC NULLS LAST, time DESC, id LIMIT {}"""
    among = largest.format("src IN $parties AND dst IN $parties", _AMONG_PARTIES)
    rows = cursor.rows(among, found=found, **values)
    for account in followed:
        own = largest.format("$account IN (src, dst)", _OF_A_FOLLOWED)
        rows += [
            r | {"followed": True} for r in cursor.rows(own, found=found, account=account, **values)
        ]
    return _with_alerts(cursor, {(row["id"], row["window"]): row for row in rows})


def _with_alerts(cursor: SqlCursor, payments: dict[tuple[str, int], Row]) -> list[Row]:
    """Some payments. Those that are alerts `elsewhere` get their alert's columns and `case_id`."""
    alerts = cursor.rows(
        """SELECT *, true AS elsewhere FROM labelled_alerts LEFT JOIN placed USING (n)
        WHERE kind = 'edge' AND id IN (FROM wanted)""",
        wanted=id_table(id for id, _ in payments),
    )
    by_key = {(each["id"], each["window"]): each for each in alerts}
    return [payment | by_key.get(key, {}) for key, payment in payments.items()]


def lay_out(case: Case, others: list[Row], format_time: Callable[[int], str]) -> Flow:
    """Draw a case's alerted payments, and some `others`."""
    parties = Counter(account for alert in case.alerts for account in accounts_of(alert))
    alerts = [each for each in case.alerts if each["kind"] == "edge"]
    payments = _fitting(alerts, others)
    payments.sort(key=lambda each: (each["time"], each["id"]))

    # In the order in which money first touches them, so that a chain runs down the page.
    accounts = dict.fromkeys(each[end] for each in payments for end in ("src", "dst"))
    least, most = _LANE_HEIGHTS
    height = min(max(_USUAL_HEIGHT // max(len(accounts), 1), least), most)
    lanes = {
        account: Lane(account, _TOP + height * (n + 0.5), account in parties)
        for n, account in enumerate(accounts)
    }
    left = 24 + _LETTER_WIDTH * max((len(lane.name) for lane in lanes.values()), default=0)
    gap = max((_WIDTH - left - _RIGHT) / (len(payments) + 1), _LEAST_GAP)
    width = round(left + gap * (len(payments) + 1) + _RIGHT)
    largest = max((abs(each["amount"] or 0) for each in payments), default=0)
    arrows, ticks = [], []
    for n, payment in enumerate(payments):
        x, date = round(left + gap * (n + 0.6), 1), format_time(payment["time"])
        size = math.sqrt(abs(payment["amount"] or 0) / largest) if largest else 0.3
        y1, y2 = lanes[payment["src"]].y, lanes[payment["dst"]].y
        arrows.append(PaymentArrow(x, y1, y2, round(1 + 3 * size, 1), _kind(payment), payment))
        if not ticks or (date != ticks[-1][1] and min(x - ticks[-1][0], width - x) >= _TICK_GAP):
            ticks.append((x, date))
    return Flow(
        width=width,
        height=_TOP + height * len(lanes),
        left=left,
        lanes=list(lanes.values()),
        arrows=arrows,
        ticks=ticks,
        left_out=len(alerts) + len(others) - len(payments),
    )


def _fitting(alerts: list[Row], others: list[Row]) -> list[Row]:
    """What the analyst has followed, then the largest alerts and others for which there is room."""
    chosen = [each for each in others if each.get("followed")]
    accounts, room = set(), len(chosen) + _MOST_ARROWS
    for group in (alerts, [each for each in others if not each.get("followed")]):
        for payment in sorted(group, key=lambda each: -abs(each["amount"] or 0)):
            with_it = accounts | {payment["src"], payment["dst"]}
            if len(chosen) < room and len(with_it) <= _MOST_LANES:
                chosen.append(payment)
                accounts = with_it
    return chosen


def _kind(payment: Row) -> str:
    if "n" not in payment:
        return "plain"
    return {1: "illicit", 0: "licit", None: "alerted"}[payment["label"]]
