"""The one kernel that moves the memory on: a payment or a label at a time, in event time.

Each payment is measured against what came before it, and then remembered. So its measures are the
same whether it comes alone, or in a window of an hour or of a day.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ....models.core import in_place
from ....streams.records import REFUND, UNSTATED, moves_money
from ....streams.windowing import NEVER
from ..keys import Keys
from ..record_table import Records, copy_of, record_type
from ..window_graph import magnitudes
from .activity import (
    Record,
    clock,
    count_label,
    count_money,
    count_payment,
    decay,
    position_of,
    push,
)
from .chains import amend_receipt, extend_chain
from .fans import FANS, measure_fans
from .records import (
    ACTIVITY_FIELDS,
    AMOUNT,
    COUNT,
    HORIZON_DAYS,
    ILLICIT,
    IN,
    LARGEST_AMOUNT,
    LICIT,
    LOG_AMOUNT,
    LOG_AMOUNT_SQUARED,
    NEW,
    OUT,
    RECENT_DAYS,
)
from .walks import LANES, ROWS, Scratch, count_walks, new_scratch

# The kinds of event: a payment, a change of an earlier window's payment's label, a change of the
# label of a payment among the same events, and a change of the money that any payment has moved.
PAYMENT, LABEL, OWN_LABEL, UPDATE = range(4)
EVENT = np.dtype(
    [
        *[(name, "u8") for name in ("src", "dst")],
        ("time", "i8"),  # the payment's, for a label too
        *[(name, "i8") for name in ("payer", "payee", "pair", "reverse")],  # in a `Neighbourhood`
        ("magnitude", "f4"),  # of the attempt or, in an update, of the money moved until then
        ("moved", "f4"),
        ("is_refund", "?"),
        *[(name, "i1") for name in ("kind", "category")],
        *[(name, "i1") for name in ("illicit", "licit")],  # what a label adds to those counts
    ],
    align=True,
)
# One link of an event: the rows of its activity, its users, and its pair with the payer. They are
# −1 where the payment has no such link.
LINK = np.dtype([(name, "i4") for name in ("activity", "users", "pair")])
_ACTIVITY = record_type(**ACTIVITY_FIELDS)


def _floats(*names: str) -> np.dtype:
    return np.dtype([(name, "f4") for name in names])


PAYMENT_MEASURES = _floats(
    *(
        f"{pair}_{name}"
        for pair in ("pair", "reverse")
        for name in ("count", "illicit", "licit", "since", "amount")
    ),
    *(f"since_{end}_{verb}" for end in ("src", "dst") for verb in ("sent", "received")),
    *(f"{end}_{name}" for end in ("src", "dst") for name in ("log_mean", "log_deviation")),
    "src_received_week",
    *("ratio", "gap", "parent_ratio", "parent_gap", "hop", "returns"),
    *("root_amount", "root_age", "root_category"),
)
LINK_HORIZON_HOURS = (1, 24, 72, 168)
LINK_MEASURES = _floats(
    *(f"users_{hours}h" for hours in LINK_HORIZON_HOURS),
    *("count_day", "count_month", "new_day", "new_month", "illicit", "licit", "age", "payer_uses"),
)
_LINK_WIDTH = len(LINK_MEASURES.names or ())
_DAY, _WEEK, _MONTH, _YEAR = range(len(HORIZON_DAYS))


class Neighbourhood(NamedTuple):
    """The records that some events read and change.

    Accounts are numbered: first the events' own, then their counterparties, and last those
    accounts' counterparties, which have no records here.

    Attributes:
        keys: The key of each numbered account.
        activity: That of the events' accounts, by number, and then of links.
        counterparties: At `2·number + side`. The entries name accounts by number, not by key.
        receipts: Those of the events' accounts, by number.
        link_users: Each link's last users.
    """

    keys: Keys
    activity: Records
    pairs: Records
    counterparties: Records
    receipts: Records
    link_users: Records

    def changeable(self) -> "Neighbourhood":
        """The same without the neighbours' lists, which no event changes."""
        return self._replace(counterparties=self.counterparties[: 2 * len(self.receipts)])

    def copy(self) -> "Neighbourhood":
        return Neighbourhood(self.keys, *map(copy_of, self[1:]))


class Events(NamedTuple):
    """`EVENT`s in the order in which they take effect, and each one's `LINK`s [events, links]."""

    records: Records
    links: Records

    @classmethod
    def blank(cls, count: int, links: int) -> Self:
        return cls(np.zeros(count, EVENT), np.empty((count, links), LINK))

    def set_payments(
        self, at: Any, src: Keys, dst: Keys, time: Any, amount: Any, status: Any, category: Any
    ) -> None:
        """Make payments of the events at some positions."""
        magnitude = np.minimum(magnitudes(amount), LARGEST_AMOUNT)
        self._set(at, src=src, dst=dst, time=time, category=category)
        self._set(at, magnitude=magnitude, moved=magnitude)
        if status.any():
            is_refund = (status == REFUND) | ((status != UNSTATED) & (amount < 0))
            self._set(at, moved=magnitude * moves_money(status, amount), is_refund=is_refund)

    def set_updates(self, at: Any, payments: Records, before: Any, after: Any) -> None:
        """Make updates of some `payments` of the events at some positions."""
        before, after = (np.minimum(each, LARGEST_AMOUNT) for each in (before, after))
        self._set(at, **{name: payments[name] for name in ("src", "dst", "time")})
        self._set(at, magnitude=before, moved=after, kind=UPDATE)

    def set_labels(self, at: Any, edges: Records, illicit: Any, licit: Any, kind: Any) -> None:
        """Make labels on some `edges` of the events at some positions."""
        payments = {name: edges[name] for name in ("src", "dst", "time")}
        self._set(at, **payments, illicit=illicit, licit=licit, kind=kind)

    def _set(self, at: Any, **fields: Any) -> None:
        for name, values in fields.items():
            self.records[name][at] = values


class Measures(NamedTuple):
    """The raw measurements for some payments. With no rows in them, the last three are skipped.

    Attributes:
        payments: [E] `PAYMENT_MEASURES`.
        links: [E, links] `LINK_MEASURES`, with the payment itself counted.
        walks: [E, ROWS, LANES]. See `walks`.
        ends: [E, 2]. The payer's and the payee's activity, decayed to the payment's time.
        fans: [E, 2, 3, FANS]. What `measure_fans` says of the payer and of the payee.
    """

    payments: Records
    links: Records
    walks: NDArray[np.float32]
    ends: Records
    fans: NDArray[np.float32]

    @classmethod
    def blank(cls, edges: int, links: int, *, in_full: bool) -> "Measures":
        """Room for the measures of so many edges, each with so many links."""
        full = edges * in_full
        return cls(
            payments=np.empty(edges, PAYMENT_MEASURES),
            links=np.full((edges, links * _LINK_WIDTH), np.nan, np.float32).view(LINK_MEASURES),
            walks=np.zeros((full, ROWS, LANES), np.float32),
            ends=np.empty((full, 2), _ACTIVITY),
            fans=np.zeros((full, 2, 3, len(FANS)), np.float32),
        )


def run(
    memory: Neighbourhood,
    events: Events,
    out: Measures,
    day: int,
    second: int,
    *,
    own_labels: bool = True,
) -> None:
    """Take `memory` through the events in place, and write what each payment found to `out`.

    Args:
        day: The ticks in a day.
        second: The ticks in a second.
        own_labels: Whether the events of the kind `OWN_LABEL` count.
    """
    sizes = (len(memory.counterparties), len(memory.keys)) if len(out.walks) else (0, 0)
    _run(memory, events, out, new_scratch(*sizes), np.empty(2, _ACTIVITY), day, second, own_labels)


@in_place
def _run(
    memory: Neighbourhood,
    events: Events,
    out: Measures,
    scratch: Scratch,
    kept: Records,
    day: int,
    second: int,
    own_labels: bool,
) -> None:
    e = -1  # counts the payments
    for position in range(len(events.records)):
        payment, links = events.records[position], events.links[position]
        if payment["kind"] != PAYMENT:
            if payment["kind"] == UPDATE:
                _apply_update(memory, payment, links, day)
            elif own_labels or payment["kind"] == LABEL:
                _apply_label(memory, payment, links, day)
            continue
        e += 1
        time, payer, payee = payment["time"], payment["payer"], payment["payee"]
        if payment["is_refund"]:  # which is measured, and must leave the counters as they were
            kept[0], kept[1] = memory.activity[payer], memory.activity[payee]
        decay(memory.activity[payer], time, day)
        if payee != payer:
            decay(memory.activity[payee], time, day)

        _measure(memory, payment, second, out.payments[e])
        if len(out.walks):
            since = time - RECENT_DAYS * day
            count_walks(memory.counterparties, payer, payee, since, scratch, out.walks[e])
            out.ends[e, 0], out.ends[e, 1] = memory.activity[payer], memory.activity[payee]
            measure_fans(memory.counterparties, payer, time, day, out.fans[e, 0])
            measure_fans(memory.counterparties, payee, time, day, out.fans[e, 1])

        receipts = memory.receipts
        extend_chain(receipts[payer], receipts[payee], payment, day, second, out.payments[e])
        if payment["is_refund"]:
            memory.activity[payer], memory.activity[payee] = kept[0], kept[1]
        else:
            _remember(memory, payment, day)
        for n in range(len(links)):
            link = links[n]
            if link["activity"] >= 0:
                if not payment["is_refund"]:
                    _remember_link(memory, link, payment, day)
                _measure_link(memory, link, time, day, second, out.links[e, n])


@in_place
def measure_links(
    memory: Neighbourhood, links: Records, time: int, day: int, second: int, out: Records
) -> None:
    """Write the `LINK_MEASURES` of `links` [E, links], all at one time, to `out`."""
    for e in range(links.shape[0]):
        for n in range(links.shape[1]):
            if links[e, n]["activity"] >= 0:
                _measure_link(memory, links[e, n], time, day, second, out[e, n])


@in_place
def _elapsed(since: Any, time: int, second: int) -> float:
    return np.nan if since == NEVER else (time - since) / second


@in_place
def _usual(activity: Record, side: int) -> tuple[float, float]:
    """The mean and the standard deviation of the logarithms of a month's amounts."""
    sums = activity["sums"]
    count = sums[side, COUNT, _MONTH]
    if count < 1e-4:
        return np.nan, np.nan
    mean = sums[side, LOG_AMOUNT, _MONTH] / count
    return mean, math.sqrt(max(sums[side, LOG_AMOUNT_SQUARED, _MONTH] / count - mean * mean, 0))


@in_place
def _measure(memory: Neighbourhood, payment: Record, second: int, out: Record) -> None:
    time, pair = payment["time"], memory.pairs[payment["pair"]]
    out["pair_count"], out["pair_amount"] = pair["count"], pair["amount"]
    out["pair_illicit"], out["pair_licit"] = pair["illicit"], pair["licit"]
    out["pair_since"] = _elapsed(pair["last"], time, second)
    pair = memory.pairs[payment["reverse"]]
    out["reverse_count"], out["reverse_amount"] = pair["count"], pair["amount"]
    out["reverse_illicit"], out["reverse_licit"] = pair["illicit"], pair["licit"]
    out["reverse_since"] = _elapsed(pair["last"], time, second)

    payer, payee = memory.activity[payment["payer"]], memory.activity[payment["payee"]]
    out["since_src_sent"] = _elapsed(payer["last"][OUT], time, second)
    out["since_src_received"] = _elapsed(payer["last"][IN], time, second)
    out["since_dst_sent"] = _elapsed(payee["last"][OUT], time, second)
    out["since_dst_received"] = _elapsed(payee["last"][IN], time, second)
    out["src_log_mean"], out["src_log_deviation"] = _usual(payer, OUT)
    out["dst_log_mean"], out["dst_log_deviation"] = _usual(payee, IN)
    out["src_received_week"] = payer["sums"][IN, AMOUNT, _WEEK]


@in_place
def _count_in_pair(pair: Record, payment: Record) -> bool:
    """Add a payment to its pair, and return whether the pair is new."""
    pair["count"] += 1
    pair["amount"] += payment["moved"]
    pair["last"] = max(pair["last"], payment["time"])
    return pair["count"] == 1


@in_place
def _degree(activity: Record) -> float:
    return activity["sums"][OUT, NEW, _YEAR] + activity["sums"][IN, NEW, _YEAR]


@in_place
def _remember(memory: Neighbourhood, payment: Record, day: int) -> None:
    time, amount = payment["time"], payment["moved"]
    payer, payee, pair = payment["payer"], payment["payee"], memory.pairs[payment["pair"]]
    new, log_amount = _count_in_pair(pair, payment), math.log1p(payment["magnitude"])
    count_payment(memory.activity[payer], OUT, time, amount, log_amount, new, day)
    count_payment(memory.activity[payee], IN, time, amount, log_amount, new, day)
    if payer == payee:
        return
    if new:
        degrees = max(_degree(memory.activity[payer]), 1) * max(_degree(memory.activity[payee]), 1)
        for row, other in ((2 * payer + OUT, payee), (2 * payee + IN, payer)):
            listed = memory.counterparties[row]
            entry = push(listed, position_of(listed, np.uint64(other)))
            entry["account"], entry["time"], entry["weight"] = other, time, 1 / math.sqrt(degrees)
    _copy_to_lists(memory, payer, payee, pair)


@in_place
def _copy_to_lists(memory: Neighbourhood, payer: int, payee: int, pair: Record) -> None:
    """Bring a pair's entries up to date, in whichever of its accounts' lists still hold it."""
    for row, other in ((2 * payer + OUT, payee), (2 * payee + IN, payer)):
        place = position_of(memory.counterparties[row], np.uint64(other))
        if place >= 0:
            entry = memory.counterparties[row]["entries"][place]
            entry["count"], entry["amount"] = pair["count"], pair["amount"]
            entry["sign"] = -1 if pair["illicit"] > 0 else int(pair["licit"] > 0)


@in_place
def _remember_link(memory: Neighbourhood, link: Record, payment: Record, day: int) -> None:
    time = payment["time"]
    log_amount = math.log1p(payment["magnitude"])
    activity = memory.activity[link["activity"]]
    new = _count_in_pair(memory.pairs[link["pair"]], payment)
    decay(activity, time, day)
    count_payment(activity, IN, time, payment["moved"], log_amount, new, day)
    users = memory.link_users[link["users"]]
    user = push(users, position_of(users, payment["src"]))
    user["account"], user["time"] = payment["src"], memory.pairs[link["pair"]]["last"]


@in_place
def _measure_link(
    memory: Neighbourhood, link: Record, time: int, day: int, second: int, out: Record
) -> None:
    users, activity = memory.link_users[link["users"]], memory.activity[link["activity"]]
    out["users_1h"] = out["users_24h"] = out["users_72h"] = out["users_168h"] = 0
    for n in range(users["length"]):
        hours = (time - users["entries"][n]["time"]) * 24 / day
        out["users_1h"] += hours < 1
        out["users_24h"] += hours < 24
        out["users_72h"] += hours < 72
        out["users_168h"] += hours < 168
    sums, idle = activity["sums"], max(time - clock(activity), 0) / day
    of_day, of_month = math.exp(-idle / HORIZON_DAYS[_DAY]), math.exp(-idle / HORIZON_DAYS[_MONTH])
    out["count_day"], out["new_day"] = sums[IN, COUNT, _DAY] * of_day, sums[IN, NEW, _DAY] * of_day
    out["count_month"] = sums[IN, COUNT, _MONTH] * of_month
    out["new_month"] = sums[IN, NEW, _MONTH] * of_month
    out["illicit"] = sums[IN, ILLICIT, _MONTH] * of_month
    out["licit"] = sums[IN, LICIT, _MONTH] * of_month
    out["age"] = _elapsed(activity["first"], time, second)
    out["payer_uses"] = memory.pairs[link["pair"]]["count"]


@in_place
def _apply_label(memory: Neighbourhood, label: Record, links: Records, day: int) -> None:
    time, illicit, licit = label["time"], label["illicit"], label["licit"]
    count_label(memory.activity[label["payer"]], OUT, time, illicit, licit, day)
    count_label(memory.activity[label["payee"]], IN, time, illicit, licit, day)
    pair = memory.pairs[label["pair"]]
    pair["illicit"] += illicit
    pair["licit"] += licit
    _copy_to_lists(memory, label["payer"], label["payee"], pair)
    for n in range(len(links)):
        if links[n]["activity"] >= 0:
            count_label(memory.activity[links[n]["activity"]], IN, time, illicit, licit, day)


@in_place
def _apply_update(memory: Neighbourhood, update: Record, links: Records, day: int) -> None:
    time, change = update["time"], update["moved"] - update["magnitude"]
    payer, payee, pair = update["payer"], update["payee"], memory.pairs[update["pair"]]
    if not (change and pair["count"]):
        return
    count_money(memory.activity[payer], OUT, time, change, day)
    count_money(memory.activity[payee], IN, time, change, day)
    pair["amount"] = max(pair["amount"] + change, 0)
    _copy_to_lists(memory, payer, payee, pair)
    amend_receipt(memory.receipts[payee], update)
    for n in range(len(links)):
        if links[n]["activity"] >= 0:
            count_money(memory.activity[links[n]["activity"]], IN, time, change, day)
