"""The recent leads of one shard, which are all that the gathering of cases remembers."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..state.keys import Keys
from ..state.numbering import Positions, number, rank
from ..state.record_table import Records, as_words
from . import ties
from .ties import LEAD, NO_KEY, NONE, PAYEE, PAYER, Ties

MOST_LEADS = 250_000  # that are remembered from one window to the next, however long the span
_NO_KEYS = np.array([NO_KEY], np.uint64)  # numbered first, so that it keeps its value


@dataclass(frozen=True, slots=True)
class Leads:
    """`LEAD` records, whose `case` is a case's number, with their `keys` [leads, width]."""

    records: Records
    keys: Keys

    @classmethod
    def of(cls, keys: Keys, **fields: Any) -> Self:
        records = np.zeros(len(keys), LEAD)
        for name, values in ({"case": NONE} | fields).items():
            records[name] = values
        return cls(records, keys)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, chosen: slice | Positions) -> "Leads":
        return Leads(_from_words(as_words(self.records)[chosen]), self.keys[chosen])

    def __add__(self, later: "Leads") -> "Leads":
        words = np.concatenate([as_words(self.records), as_words(later.records)])
        return Leads(_from_words(words), np.concatenate([self.keys, later.keys]))


class Placed(NamedTuple):
    """The `leads` among a window's rows, at the positions `rows`.

    Attributes:
        merged: The numbers of the cases that have been merged.
        merged_by: For each of them, the position among `leads` of the alert that did it, in order.
    """

    rows: Positions
    leads: Leads
    merged: Positions
    merged_by: Positions


class RecentLeads:
    """The leads of the last `span` windows, each with the case that holds it now.

    Attributes:
        opened: How many cases have been opened. They are numbered from 1.
    """

    def __init__(self, span: int, max_alerts: int, width: int) -> None:
        self.opened = 0
        self._span, self._max_alerts = span, max_alerts
        self._leads = Leads.of(np.empty((0, width), np.uint64))

    def restore(self, leads: Leads, opened: int) -> None:
        """Take the latest leads of a log, which must reach back for the span."""
        self.opened, windows = opened, leads.records["window"]
        if len(leads):
            went_back = np.flatnonzero(windows[1:] < windows[:-1]) + 1
            self._leads = leads[went_back.max(initial=0) :]
            self.advance(windows[-1])

    def advance(self, window: int) -> None:
        """Forget what is more than the span before a window in which a lead has been found.

        Only leads move time on, since only they are in the log from which this is restored. When
        a first model goes back to score earlier windows, all is forgotten.
        """
        windows = self._leads.records["window"]
        goes_back = len(windows) and window < windows[-1]
        first = len(windows) if goes_back else np.searchsorted(windows, window - self._span)
        self._leads = self._leads[max(int(first), len(windows) - MOST_LEADS) :]

    def may_pass_on_in(self, window: int) -> bool:
        """Whether any lead's money may be passed on in a window."""
        windows = self._leads.records["window"]
        return len(windows) > 0 and 0 <= window - windows[-1] <= self._span

    def alerts_on(self, keys: Keys) -> NDArray[np.int64]:
        """How many of the remembered alerts name each of some distinct accounts and links."""
        named = self._leads.keys[self._leads.records["alert"]]
        named[named[:, PAYEE] == named[:, PAYER], PAYEE] = NO_KEY
        return count_among(keys, named)

    def place(self, rows: Leads, partners: Keys, starts: Positions) -> Placed:
        """Put a window's rows into cases, and remember the leads. See `ties.place`."""
        known, every = len(self._leads), self._leads + rows
        records = every.records

        # The kernel wants positions in the place of keys and of cases' numbers.
        distinct, keys = number(np.concatenate([_NO_KEYS, partners, every.keys.ravel()]))
        _, partner_keys, named = np.split(keys, [1, 1 + len(partners)])
        older, records["case"][:known] = rank(records["case"][:known])
        spare = self.opened + 1 + np.arange(np.count_nonzero(rows.records["alert"]))
        numbers, named = np.concatenate([older, spare]), named.reshape(every.keys.shape)
        found = Ties.blank(
            records, named, len(distinct), len(numbers), self._span, self._max_alerts
        )
        self.opened += ties.place(found, known, len(older), partner_keys, starts) - len(older)

        kept = np.flatnonzero(records["case"] != NONE)
        self._leads, leads = every[kept], every[kept[known:]]
        leads.records["case"] = numbers[leads.records["case"]]
        self._leads.records["case"] = numbers[found.cases["into"]][self._leads.records["case"]]
        if len(leads):
            self.advance(leads.records["window"][-1])
        merged_by = found.cases["merged_by"]
        merged = np.argsort(merged_by, kind="stable")[np.count_nonzero(merged_by == NONE) :]
        by = np.searchsorted(kept[known:], merged_by[merged])
        return Placed(kept[known:] - known, leads, numbers[merged], by)


def count_among(distinct: Keys, keys: Keys) -> NDArray[np.int64]:
    """How often each of some distinct keys occurs in an array."""
    _, numbers = number(np.concatenate([distinct, keys.ravel()]))
    return np.bincount(numbers)[: len(distinct)] - 1


def _from_words(words: NDArray[np.int64]) -> Records:
    return words.reshape(-1).view(LEAD)
