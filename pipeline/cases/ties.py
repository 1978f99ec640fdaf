"""The recent alerts' ties to their cases, and the rule by which a new alert finds its case.

Joining every two alerts that share an account would not do. Launderers use an account for one
scheme after another, so that all their alerts would end in one case. So ties are weighed, and two
cases that have each grown merge only if they have much in common.
"""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from ..state.memory.chains import LEAST_RATIO, MOST_RATIO

NO_KEY = 0  # in the place of a hub, or of a link that is missing
MOST_ROWS = 250_000  # that are remembered, however long the span

_STRONG = 2  # the weight of a tie that draws an alert into a case of any size
_SMALL_CASE = 4  # alerts, up to which a weaker tie does too
_TINY_CASE = 2  # alerts, up to which one shared alert is enough for a merge
_MOST_HOPS = 2  # payments without an alert, through which money is followed


@dataclass(eq=False, slots=True)
class OpenCase:
    """A case that has had an alert within the span.

    Attributes:
        number: Its place among its shard's cases. In a merge the lowest survives.
        keys: For each account and link, the case's alerts within the span that name it.
    """

    number: int
    alerts: int = 0
    amount: float = 0
    keys: dict[int, int] = field(default_factory=dict)
    merged_into: "OpenCase | None" = None

    @property
    def survivor(self) -> "OpenCase":
        case = self
        while case.merged_into:
            case = case.merged_into
        return case


class Lead(NamedTuple):
    """An alert, or a payment that passes on a case's money, with its ids as keys.

    Attributes:
        marks: What ties it strongly: a payment's links or, for an alerted account, itself.
        hops: As in `CASE_LOG`.
    """

    window: int
    payer: int
    payee: int
    marks: tuple[int, ...]
    amount: float
    hops: int = 0

    @property
    def keys(self) -> set[int]:
        """What later alerts are tied by."""
        return set() if self.hops else {self.payer, self.payee, *self.marks} - {NO_KEY}


class _Entry(NamedTuple):
    """A lead that is remembered, with the case that it joined."""

    lead: Lead
    case: OpenCase


class Ties:
    """The leads of the last `span` windows.

    Attributes:
        receipts: For an account, the last of a case's money that it got and has yet to pass on.
    """

    def __init__(self, span: int, max_alerts: int) -> None:
        self.receipts: dict[int, _Entry] = {}
        self._span, self._max_alerts = span, max_alerts
        self._cases: dict[int, list[OpenCase]] = {}  # by key
        self._entries: deque[_Entry] = deque()

    def advance(self, window: int) -> None:
        """Forget what is more than the span before a window in which a lead has been found.

        Only leads move time on, since only they are in the log from which ties are restored. When
        a first model goes back to score earlier windows, all is forgotten.
        """
        entries = self._entries
        goes_back = entries and window < entries[-1].lead.window
        while entries and (goes_back or entries[0].lead.window < window - self._span):
            self._forget_oldest()

    def alerts_on(self, key: int) -> int:
        """How many of the remembered alerts name an account or a link."""
        return sum(case.keys[key] for case in self._cases.get(key, ()))

    def source_of(self, payer: int, amount: float) -> _Entry | None:
        """The receipt whose money a payment passes on, by the flow chains' own measure."""
        receipt = self.receipts.get(payer)
        received = receipt.lead.amount if receipt else 0
        return receipt if 0 < LEAST_RATIO * received <= amount <= MOST_RATIO * received else None

    def cases_for(self, lead: Lead, partners: Collection[int] = ()) -> list[OpenCase]:
        """The case that an alert joins, and then those that it brings along. It may have none.

        Each earlier alert with the same account weighs 1. A link, money that is passed on, or a
        payment to or from one of the alerted accounts `partners`, is a strong tie by itself.
        """
        weights: dict[OpenCase, int] = {}
        for keys, weight in (({lead.payer, lead.payee}, 1), ({*lead.marks, *partners}, _STRONG)):
            for key in keys:
                for case in self._cases.get(key, ()):
                    weights[case] = weights.get(case, 0) + weight * case.keys[key]
        if source := self.source_of(lead.payer, lead.amount):
            case = source.case.survivor
            weights[case] = weights.get(case, 0) + _STRONG
        tied = [
            case
            for case, weight in weights.items()
            if case.alerts < self._max_alerts and (weight >= _STRONG or case.alerts <= _SMALL_CASE)
        ]
        if len(tied) < 2:
            return tied
        tied.sort(key=lambda case: (-weights[case], -case.number))
        chosen, alerts = tied[:1], 1 + tied[0].alerts
        for case in tied[1:]:
            if alerts + case.alerts <= self._max_alerts and _belong_together(tied[0], case):
                chosen.append(case)
                alerts += case.alerts
        return chosen

    def merge(self, survivor: OpenCase, merged: OpenCase) -> None:
        for key, count in merged.keys.items():
            self._cases[key].remove(merged)
            self._tie(key, survivor, count)
        survivor.alerts += merged.alerts
        survivor.amount += merged.amount
        merged.keys, merged.merged_into = {}, survivor

    def remember(self, lead: Lead, case: OpenCase) -> None:
        self.advance(lead.window)
        entry = _Entry(lead, case)
        for key in lead.keys:
            self._tie(key, case, 1)
        if self.source_of(lead.payer, lead.amount):
            del self.receipts[lead.payer]
        if lead.payee != NO_KEY and lead.amount > 0:
            self.receipts[lead.payee] = entry
        self._entries.append(entry)
        if len(self._entries) > MOST_ROWS:
            self._forget_oldest()

    def next_hop(self, window: int, payer: int, amount: float) -> tuple[OpenCase, int] | None:
        """The case whose money a payment with no alert passes on, and its `hops`, if it counts."""
        source = self.source_of(payer, amount)
        if not source or source.lead.hops >= _MOST_HOPS:
            return None
        if not self._entries[-1].lead.window <= window <= source.lead.window + self._span:
            return None
        return source.case.survivor, source.lead.hops + 1

    def _tie(self, key: int, case: OpenCase, count: int) -> None:
        if key not in case.keys:
            self._cases.setdefault(key, []).append(case)
        case.keys[key] = case.keys.get(key, 0) + count

    def _forget_oldest(self) -> None:
        entry = self._entries.popleft()
        case = entry.case.survivor
        if self.receipts.get(entry.lead.payee) is entry:
            del self.receipts[entry.lead.payee]
        for key in entry.lead.keys:
            case.keys[key] -= 1
            if not case.keys[key]:
                del case.keys[key]
                self._cases[key].remove(case)
                if not self._cases[key]:
                    del self._cases[key]


def _belong_together(first: OpenCase, second: OpenCase) -> bool:
    """Whether one is tiny, or half of the accounts and links of one are the other's too."""
    if min(first.alerts, second.alerts) <= _TINY_CASE:
        return True
    shared = first.keys.keys() & second.keys.keys()
    return 2 * len(shared) >= max(min(len(first.keys), len(second.keys)), 1)
