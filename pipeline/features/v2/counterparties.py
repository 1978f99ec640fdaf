"""What an account's lists of counterparties say: its fans, its neighbours', and its context."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....models.core import kernel
from ...state import Records
from ...state.memory import COUNTERPARTIES, DEGREE_DAYS, FANS, RECENT_DAYS, SIDES, add_fans
from ..formatting import count, counted, share
from ..spec import Block, Columns, FeatureSpec, Values
from .activity import Times, capped

SUMMARY = (*FANS, "known_illicit")
GROUPS = ("recent_payees", "recent_payers")
CONTEXT = ("age", "amount", "count", "weight", "illicit", "licit", *SUMMARY)

_AT_ARRIVAL = (*FANS, *(f"{group}.{name}" for group in GROUPS for name in FANS))
_SUMMARY, _CONTEXT = len(SUMMARY), len(CONTEXT)

Matrix = NDArray[np.float32]


class Counterparties(NamedTuple):
    """The `columns` of a graph's nodes, and their remembered edges as `GraphSnapshot` has them."""

    columns: Columns
    context_slot: NDArray[np.int64]
    context_attr: Matrix


def describe(lists: Records, labels: Records, nodes: int, now: int, day: int) -> Counterparties:
    """Describe the first `nodes` accounts of a `Neighbourhood`, given its `lists` and `labels`."""
    summary = _summarise(lists, labels["label"] == 1, now, day)
    means, slot, attr = _context(lists, summary, nodes, now, day)
    columns = dict(zip(SUMMARY[:-1], summary[:nodes].T, strict=False))
    for side, group in enumerate(GROUPS):
        columns |= {f"{group}.{name}": means[:, side, n] for n, name in enumerate(SUMMARY)}
    return Counterparties(columns, slot, attr)


def at_arrival(fans: Matrix) -> Block:
    """The columns of what `measure_fans` said of some accounts. They lack `known_illicit`."""
    return Block(_AT_ARRIVAL, fans.reshape(-1, len(_AT_ARRIVAL)).T)


def specs(times: Times, *, at_close: bool = True) -> Iterator[FeatureSpec]:
    """Declare the `columns` that `describe` gives, or else those of `at_arrival`."""
    for side, whom, group in zip(SIDES, ("payees", "payers"), GROUPS, strict=True):
        yield from _side_specs(side, whom, times)
        yield from _group_specs(group, whom, times, at_close=at_close)


def _side_specs(side: str, whom: str, times: Times) -> Iterator[FeatureSpec]:
    degrees = {f"{side}_partners.{days}d": days for days in DEGREE_DAYS}

    def fan(values: Values) -> str:
        # The shortest horizon that holds them all says most.
        most = max(values[name] for name in degrees)
        days = next((days for name, days in degrees.items() if values[name] == most), 0)
        return f"{capped(most, COUNTERPARTIES)} in {times.span(days if most > 0 else RECENT_DAYS)}"

    description = f"new {whom} of {{account}} (fan-{side})"
    yield FeatureSpec(f"fan_{side}", description, "count", tuple(degrees), fan)
    yield FeatureSpec(
        name=f"{side}_illicit_partners",
        description=f"the newest {whom} of {{account}} with whom a payment was illicit",
        unit="count",
        columns=(f"{side}_partners.illicit",),
    )


def _group_specs(group: str, whom: str, times: Times, *, at_close: bool) -> Iterator[FeatureSpec]:
    """The means over the counterparties that an account has gained lately."""
    those = f"{{account}}'s new {whom} of the last {times.span(RECENT_DAYS)}"
    degrees = tuple(f"{group}.{side}_partners.{days}d" for side in SIDES for days in DEGREE_DAYS)
    dealings = [f"{group}.{side}_partners.illicit" for side in SIDES]
    known = f"{group}.known_illicit"
    labels = (*dealings, known) if at_close else tuple(dealings)

    def fans(values: Values) -> str:
        payees, payers = (values[f"{group}.{side}_partners.{RECENT_DAYS}d"] for side in SIDES)
        if not payees + payers >= 0:
            return "there are no such accounts"
        return f"each has gained {count(payees)} payees and {count(payers)} payers, on average"

    def illicit(values: Values) -> str:
        (paid, received), accounts = (values[name] for name in dealings), values.get(known, 0)
        if not paid + received >= 0:
            return "there are no such accounts"
        text = f"with {counted(paid + received, 'account')} each, on average"
        return f"{text}; {share(accounts)} are themselves illicit" if accounts > 0 else text

    yield FeatureSpec(f"{group}_fans", f"other dealings of {those}", "count", degrees, fans)
    yield FeatureSpec(f"{group}_illicit", f"illicit dealings of {those}", "count", labels, illicit)


@kernel
def _summarise(lists: Records, known_illicit: NDArray[np.bool_], now: int, day: int) -> Matrix:
    """The `SUMMARY` of each account that has lists."""
    summary = np.zeros((len(known_illicit), _SUMMARY), np.float32)
    for account in range(len(summary)):
        summary[account, -1] = known_illicit[account]
        add_fans(lists, account, now, day, summary[account])
    return summary


@kernel
def _context(
    lists: Records, summary: Matrix, nodes: int, now: int, day: int
) -> tuple[Matrix, NDArray[np.int64], Matrix]:
    """The mean summary [nodes, 2, SUMMARY] of recent counterparties, and a row for each entry."""
    edges = lists["length"][: 2 * nodes].sum()
    slot, attr = np.empty(edges, np.int64), np.empty((edges, _CONTEXT), np.float32)
    means, c = np.zeros((2 * nodes, _SUMMARY), np.float32), 0
    for row in range(2 * nodes):
        recent = np.float32(0)
        for n in range(lists[row]["length"]):
            entry = lists[row]["entries"][n]
            age, other = (now - entry["time"]) / day, np.int64(entry["account"])
            slot[c], attr[c, 0], attr[c, 1], attr[c, 2] = row, age, entry["amount"], entry["count"]
            attr[c, 3], attr[c, 4] = 1 / entry["weight"], entry["sign"] < 0
            attr[c, 5] = entry["sign"] > 0
            counts = np.float32(age <= RECENT_DAYS)
            for k in range(_SUMMARY):
                attr[c, 6 + k] = summary[other, k]
                means[row, k] += counts * summary[other, k]
            recent, c = recent + counts, c + 1
        for k in range(_SUMMARY):
            means[row, k] /= recent
    return means.reshape(nodes, 2, _SUMMARY), slot, attr
