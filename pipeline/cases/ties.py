"""The rule by which an alert finds its case, compiled by Numba.

Joining every two alerts that share an account would not do. Launderers use an account for one
scheme after another, so that all their alerts would end in one case. So ties are weighed, and two
cases that have each grown merge only if they have much in common.

A *lead* is an alert, or a payment that passes on a case's money. Here leads, cases and *keys*
(accounts and links) are all positions in arrays. A lower position is an older lead or case.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...models.core import inline, kernel
from ..state import Keys, Positions, Records
from ..state.memory import LEAST_RATIO, MOST_RATIO

NONE = -1  # in the place of a lead or a case
NO_KEY = 0  # in the place of a hub, or of a link that is missing
PAYER, PAYEE = 0, 1  # a lead's first keys. Then come its links or, for an alerted account, itself.

# These are the columns of `CASE_LOG`. `amount` has no sign, and `moves` says whether it was paid.
LEAD = np.dtype(
    [
        ("window", "i8"),
        ("amount", "f8"),
        ("alert", "?"),
        ("moves", "?"),
        ("hops", "i8"),
        ("case", "i8"),
        ("case_alerts", "i8"),
        ("case_amount", "f8"),
    ],
    align=True,
)
_CASE = np.dtype(
    [
        ("alerts", "i8"),
        ("amount", "f8"),
        ("passes", "i8"),  # its remembered alerts that only pass on its own money
        ("into", "i8"),  # the case into which it has been merged, or itself
        ("merged_by", "i8"),  # the alert that caused that
        ("first", "i8"),  # the ends of its list of alerts
        ("last", "i8"),
        ("weight", "i8"),  # of its ties to the alert at hand
    ]
)

_STRONG = 2  # the weight of a tie that draws an alert into a case of any size
_SMALL_CASE = 4  # alerts, up to which a weaker tie does too
_TINY_CASE = 2  # alerts, up to which one shared alert is enough for a merge
_LAYERING = 1 / 3  # the share of a case's alerts that pass on its money, from which it is chains
_MOST_HOPS = 2  # payments without an alert, through which money is followed


class Partners(NamedTuple):
    """Accounts that tie leads which do not name them: `keys[starts[n]:starts[n + 1]]` the nth.

    Attributes:
        strong: If not, they are a weak tie, and count only for an alert that finds no other case.
    """

    keys: NDArray[Any]
    starts: Positions
    strong: bool

    @classmethod
    def of(cls, pairs: Keys, accounts: Keys, *, strong: bool) -> Self:
        """The partners, in some `pairs` [n, 2], of each lead's `accounts` [leads, width]."""
        pairs = np.unique(np.concatenate([pairs, pairs[:, ::-1]]), axis=0)
        lead, column = np.nonzero(accounts != NO_KEY)
        first, stop = (
            pairs[:, 0].searchsorted(accounts[lead, column], side) for side in ("left", "right")
        )
        counts = stop - first
        rows = np.repeat(stop - counts.cumsum(), counts) + np.arange(counts.sum())
        lead, keys = np.repeat(lead, counts), pairs[rows, 1]
        is_other = (keys[:, None] != accounts[lead]).all(axis=1)
        return cls(keys[is_other], lead[is_other].searchsorted(range(len(accounts) + 1)), strong)


class Ties(NamedTuple):
    """Some leads, with linked lists through their alerts: one for each key and for each case.

    Attributes:
        keys: [leads, width]. A *mention* of a key is a position in `keys.flat`.
        latest: For each key, its latest mention by an alert.
        earlier: For each mention, the one before it.
        next_in_case: For each alert, another of its case.
        receipt: For each account, the last of a case's money that it got and has yet to pass on.
        stamp: For each key, the last count in which it took part. At `NO_KEY` is the latest.
    """

    leads: Records
    keys: Positions
    cases: Records
    latest: Positions
    earlier: Positions
    next_in_case: Positions
    receipt: Positions
    stamp: NDArray[np.int64]
    span: int
    max_alerts: int

    @classmethod
    def blank(
        cls, leads: Records, keys: Positions, key_count: int, cases: int, span: int, max_alerts: int
    ) -> Self:
        """Ties with empty lists, and room for so many `cases`."""
        records = np.zeros(cases, _CASE)
        records["into"], records["merged_by"], records["first"] = np.arange(cases), NONE, NONE
        return cls(
            leads=leads,
            keys=keys,
            cases=records,
            latest=np.full(key_count, NONE),
            earlier=np.full(keys.size, NONE),
            next_in_case=np.full(len(leads), NONE),
            receipt=np.full(key_count, NONE),
            stamp=np.zeros(key_count, np.int64),
            span=span,
            max_alerts=max_alerts,
        )


@kernel
def place(ties: Ties, known: int, opened: int, partners: Partners) -> int:
    """Give a case to each lead after the first `known`, which have one of the first `opened`.

    A payment with no alert keeps the case `NONE` unless it passes on a case's money. The
    `partners` are those of the new leads.

    Returns:
        How many cases have been opened by then.
    """
    leads, cases = ties.leads, ties.cases
    for n in range(known):
        case = cases[leads[n]["case"]]
        case["alerts"], case["amount"] = leads[n]["case_alerts"], leads[n]["case_amount"]
        _remember(ties, n)
    for n in range(known, len(leads)):
        lead, source = leads[n], _source_of(ties, n)
        if lead["alert"]:
            own = partners.keys[partners.starts[n - known] : partners.starts[n - known + 1]]
            chosen = _cases_for(ties, n, own, partners.strong)
            if not len(chosen):
                chosen, opened = np.full(1, opened), opened + 1
            for other in chosen[1:]:
                _merge(ties, chosen[0], other, n)
            lead["case"] = chosen[0]
            cases[chosen[0]]["alerts"] += 1
            cases[chosen[0]]["amount"] += lead["amount"]
        elif source != NONE and lead["moves"] and _is_followed(ties, source, lead["window"]):
            lead["case"], lead["hops"] = _case_of(ties, source), leads[source]["hops"] + 1
        else:
            continue
        case = cases[lead["case"]]
        lead["case_alerts"], lead["case_amount"] = case["alerts"], case["amount"]
        _remember(ties, n)
    for case_number in range(opened):  # so that each leads straight to its survivor
        cases[case_number]["into"] = cases[cases[case_number]["into"]]["into"]
    return opened


@inline
def _cases_for(ties: Ties, alert: int, partners: Positions, are_strong: bool) -> Positions:
    """The case that an alert joins and those that it brings along, oldest first. It may have none.

    Each earlier alert with the same account weighs 1. A link, or money that is passed on, is a
    strong tie by itself. For `partners`, see `Partners`.
    """
    cases, weighed = ties.cases, [NONE][:0]  # empty, and typed for Numba
    for column in range(ties.keys.shape[1]):
        if _is_first_mention(ties, alert, column):
            _weigh_alerts_on(
                ties, ties.keys[alert, column], 1 if column <= PAYEE else _STRONG, weighed
            )
    source = _source_of(ties, alert)
    if source != NONE:
        _weigh(ties, _case_of(ties, source), _STRONG, weighed)
    is_tied = False
    for number in weighed:
        is_tied |= _draws(ties, number)
    if are_strong or not is_tied:
        for key in partners:
            _weigh_alerts_on(ties, key, _STRONG if are_strong else 1, weighed)

    ranks, count = np.empty(len(weighed), np.int64), 0
    for number in weighed:
        case = cases[number]
        if _draws(ties, number):
            ranks[count], count = case["weight"] * len(cases) + number, count + 1
        case["weight"] = 0
    if not count:
        return ranks[:0]
    tied = np.sort(ranks[:count])[::-1] % len(cases)  # the heaviest first, and then the newest
    count, alerts = 1, 1 + cases[tied[0]]["alerts"]
    for other in tied[1:]:
        together = alerts + cases[other]["alerts"]
        if together <= ties.max_alerts and _belong_together(ties, tied[0], other):
            tied[count], count, alerts = other, count + 1, together
    return np.sort(tied[:count])


@inline
def _draws(ties: Ties, case: int) -> bool:
    """Whether a case's ties to the alert at hand are enough for that to join it."""
    return bool(ties.cases[case]["weight"] >= _STRONG or _size(ties, case) <= _SMALL_CASE)


@inline
def _weigh_alerts_on(ties: Ties, key: int, weight: int, weighed: list[int]) -> None:
    """Alerts of full cases leave the list, or a busy mule's would grow without bound."""
    later, mention = NONE, ties.latest[key]
    while mention != NONE:
        if _weigh(ties, _case_of(ties, mention // ties.keys.shape[1]), weight, weighed):
            later = mention
        elif later == NONE:
            ties.latest[key] = ties.earlier[mention]
        else:
            ties.earlier[later] = ties.earlier[mention]
        mention = ties.earlier[mention]


@inline
def _weigh(ties: Ties, number: int, weight: int, weighed: list[int]) -> bool:
    """Add to a case's weight, if it has room for an alert."""
    case = ties.cases[number]
    if case["alerts"] >= ties.max_alerts:
        return False
    if not case["weight"]:
        weighed.append(number)
    case["weight"] += weight
    return True


@inline
def _belong_together(ties: Ties, first: int, second: int) -> bool:
    """Whether one is tiny, both are layering, or half of one's keys are the other's too."""
    if min(_size(ties, first), _size(ties, second)) <= _TINY_CASE:
        return True
    if _is_layering(ties, first) and _is_layering(ties, second):
        return True
    of_first, _ = _count_keys(ties, first)
    of_second, shared = _count_keys(ties, second)
    return 2 * shared >= max(min(of_first, of_second), 1)


@inline
def _size(ties: Ties, case: int) -> int:
    """A case's alerts, of which a chain that passes the same money on counts as one."""
    return int(ties.cases[case]["alerts"] - ties.cases[case]["passes"])


@inline
def _is_layering(ties: Ties, case: int) -> bool:
    """Whether a case is made of chains. Those of one scheme share little but their ends."""
    return bool(ties.cases[case]["passes"] >= _LAYERING * ties.cases[case]["alerts"])


@inline
def _count_keys(ties: Ties, case: int) -> tuple[int, int]:
    """How many keys a case's alerts name, and how many of them the case counted before has too."""
    stamp, alert, count, shared = ties.stamp, ties.cases[case]["first"], 0, 0
    stamp[NO_KEY] += 1
    now = stamp[NO_KEY]
    while alert != NONE:
        for column in range(ties.keys.shape[1]):
            key = ties.keys[alert, column]
            count, shared = count + (stamp[key] != now), shared + (stamp[key] == now - 1)
            stamp[key] = now
        alert = ties.next_in_case[alert]
    return count, shared


@inline
def _source_of(ties: Ties, lead: int) -> int:
    """The receipt whose money a payment passes on, by the flow chains' own measure, or `NONE`."""
    receipt = int(ties.receipt[ties.keys[lead, PAYER]])
    if receipt == NONE:
        return NONE
    received, amount = ties.leads[receipt]["amount"], ties.leads[lead]["amount"]
    return receipt if LEAST_RATIO * received <= amount <= MOST_RATIO * received else NONE


@inline
def _is_followed(ties: Ties, source: int, window: int) -> bool:
    """Whether a receipt's money is followed through a payment with no alert."""
    receipt = ties.leads[source]
    return receipt["hops"] < _MOST_HOPS and window <= receipt["window"] + ties.span


@inline
def _remember(ties: Ties, n: int) -> None:
    """Let a lead that has its case tie later ones."""
    lead, width = ties.leads[n], ties.keys.shape[1]
    if lead["alert"]:
        _append(ties, lead["case"], n, n)
        for column in range(width):
            if _is_first_mention(ties, n, column):
                key, mention = ties.keys[n, column], n * width + column
                ties.earlier[mention], ties.latest[key] = ties.latest[key], mention
    source = _source_of(ties, n)
    if source != NONE:
        if lead["alert"] and _case_of(ties, source) == lead["case"]:
            ties.cases[lead["case"]]["passes"] += 1
        if lead["moves"]:
            ties.receipt[ties.keys[n, PAYER]] = NONE
    if ties.keys[n, PAYEE] != NO_KEY and lead["moves"]:
        ties.receipt[ties.keys[n, PAYEE]] = n


@inline
def _is_first_mention(ties: Ties, lead: int, column: int) -> bool:
    """Whether there is a key, and it is not that of an account that pays itself."""
    key = ties.keys[lead, column]
    return key != NO_KEY and not (column == PAYEE and key == ties.keys[lead, PAYER])


@inline
def _merge(ties: Ties, survivor: int, merged: int, alert: int) -> None:
    kept, gone = ties.cases[survivor], ties.cases[merged]
    kept["alerts"] += gone["alerts"]
    kept["amount"] += gone["amount"]
    kept["passes"] += gone["passes"]
    gone["into"], gone["merged_by"] = survivor, alert
    if gone["first"] != NONE:
        _append(ties, survivor, gone["first"], gone["last"])


@inline
def _append(ties: Ties, number: int, first: int, last: int) -> None:
    """Add a list of alerts, given by its ends, to a case's."""
    case = ties.cases[number]
    if case["first"] == NONE:
        case["first"] = first
    else:
        ties.next_in_case[case["last"]] = first
    case["last"] = last


@inline
def _case_of(ties: Ties, lead: int) -> int:
    """The case that holds a lead now."""
    case = ties.leads[lead]["case"]
    while ties.cases[case]["into"] != case:
        case = ties.cases[case]["into"]
    return int(case)
