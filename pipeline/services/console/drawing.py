"""Draws money through time: a lane for each account, and an arrow for each payment."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ....streams.records import TimeAxis
from ...features import moment
from .queries import Row

_MOST_LANES, _MOST_ARROWS = 40, 120
_WIDTH, _TOP, _RIGHT = 1180, 34, 20
_USUAL_HEIGHT, _LANE_HEIGHTS = 480, (19, 30)
_LEAST_GAP, _TICK_GAP = 8, 135
_LONGEST_NAME, _LETTER_WIDTH = 22, 7.5


@dataclass(frozen=True, slots=True)
class Lane:
    """An account's line. It `is_party` if the page is about that account."""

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
        kind: A CSS class: "illicit", "licit" "alerted" for an open alert, or "plain".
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


def lay_out(
    main: Sequence[Row], others: Sequence[Row], parties: Collection[str], axis: TimeAxis
) -> Flow:
    """Draw the `main` payments of a page, and some `others`. The `parties` stand out."""
    payments = _fitting(main, others)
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
        x = round(left + gap * (n + 0.6), 1)
        date = moment(axis.format_one(payment["time"]))[:16].removesuffix(" 00:00")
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
        left_out=len(main) + len(others) - len(payments),
    )


def _fitting(main: Sequence[Row], others: Sequence[Row]) -> list[Row]:
    """What the analyst has followed, then the largest of each kind for which there is room."""
    chosen = [each for each in others if each.get("followed")]
    accounts, room = set(), len(chosen) + _MOST_ARROWS
    for group in (main, [each for each in others if not each.get("followed")]):
        for payment in sorted(group, key=lambda each: -abs(each["amount"] or 0)):
            with_it = accounts | {payment["src"], payment["dst"]}
            if len(chosen) < room and len(with_it) <= _MOST_LANES:
                chosen.append(payment)
                accounts = with_it
    return chosen


def _kind(payment: Row) -> str:
    if "n" not in payment:
        return "illicit" if payment.get("label") == 1 else "plain"
    return {1: "illicit", 0: "licit", None: "alerted"}[payment["label"]]
