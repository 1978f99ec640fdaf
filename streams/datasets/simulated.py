"""A seeded world of payments with money laundering in it, which changes its ways halfway.

Honest accounts pay hubs (merchants), a few regular contacts and the odd stranger; now and then
a group of them chips in for one member. Launderers use ordinary accounts, mostly once, so a list
of known offenders does not find them: the shape of the flow does.

* In the first half, *fan-ins* gather sums just under a reporting limit in one collector, and
  *cycles* pass one large sum around a ring.
* In the second half the launderers have learnt. Fan-ins give way to *fan-outs* of small sums,
  and the rings carry everyday amounts, passed on within minutes.

Every edge is labelled one to three days later, whatever its class.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..records import DAY, SECOND
from .recording import Recording, edge_labels, numbered_edges

_START = 1_704_067_200 * SECOND  # 2024-01-01
_HOUR = DAY // 24
_EDGES_PER_ACCOUNT = 4  # in a day
_CONTACTS = 5


class _Payments(NamedTuple):
    """Payments as parallel arrays, with accounts by number."""

    src: NDArray[np.int64]
    dst: NDArray[np.int64]
    time_of_day: NDArray[np.float64]
    amount: NDArray[np.float64]
    illicit: NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Simulation:
    """The settings of a simulated stream: `days` daily windows of about `edges_per_day` edges."""

    seed: int = 0
    days: int = 80
    edges_per_day: int = 1_000

    @property
    def change_day(self) -> int:
        """The first day on which the launderers use their new patterns."""
        return self.days // 2

    def record(self) -> Recording:
        """Run the simulation."""
        rng = np.random.default_rng(self.seed)
        world = _World(rng, self.edges_per_day)
        days = [world.day(changed=day >= self.change_day) for day in range(self.days)]
        day = np.repeat(np.arange(self.days), [len(each.src) for each in days])
        payments = _join(days)
        time = _START + day * DAY + payments.time_of_day.astype(np.int64)

        # Ids follow time, so that they give nothing away.
        order = np.argsort(time, kind="stable")
        time, payments = time[order], _Payments._make(column[order] for column in payments)
        src, dst = _account_names(payments.src), _account_names(payments.dst)
        edges = numbered_edges(src=src, dst=dst, time=time, amount=payments.amount.round(2))
        return Recording(
            "simulated",
            edges,
            edge_labels(edges, payments.illicit, rng.integers(DAY, 3 * DAY, len(edges))),
            preset={
                "window": {"length": "1d", "origin": "2024-01-01T00:00:00Z"},
                "train": {"split": f"{self.days * 3 // 10}/{max(self.days // 10, 3)}"},
            },
        )


class _World:
    """The accounts and their habits, from which each day's payments are drawn."""

    def __init__(self, rng: np.random.Generator, edges_per_day: int) -> None:
        self._rng = rng
        self._edges = edges_per_day
        self._accounts = max(edges_per_day // _EDGES_PER_ACCOUNT, 20)
        self._contacts = self._anyone(self._accounts * _CONTACTS).reshape(-1, _CONTACTS)
        self._usual_amount = rng.lognormal(np.log(60), 0.8, self._accounts)
        self._activity = _shares(rng.lognormal(0, 0.6, self._accounts))
        self._popularity = _shares(1 / np.arange(1, max(self._accounts // 50, 2) + 1))

    def day(self, *, changed: bool) -> _Payments:
        # Each scheme takes about six edges, so laundering is some 4% of the traffic.
        def schemes() -> int:
            return int(self._rng.poisson(self._edges / 300))

        rng = self._rng
        collections = self._stars(schemes(), (10, 80), 12 * _HOUR, inward=True, illicit=False)
        if changed:
            stars = self._stars(schemes(), (15, 45), _HOUR, inward=False, illicit=True)
            rings = self._rings(rng.lognormal(np.log(70), 0.4, schemes()), _HOUR // 6)
        else:
            stars = self._stars(schemes(), (700, 990), 6 * _HOUR, inward=True, illicit=True)
            rings = self._rings(rng.lognormal(np.log(1_200), 0.4, schemes()), 2 * _HOUR)
        patterns = _join([collections, stars, rings])
        return _join([patterns, self._everyday(max(self._edges - len(patterns.src), 0))])

    def _everyday(self, count: int) -> _Payments:
        rng = self._rng
        src = rng.choice(self._accounts, count, p=self._activity)
        hub = rng.choice(len(self._popularity), count, p=self._popularity)
        contact = self._contacts[src, rng.integers(_CONTACTS, size=count)]
        kind = rng.random(count)
        dst = np.select([kind < 0.4, kind < 0.85], [hub, contact], self._anyone(count))
        # One payment in 25 is the rent or a holiday, as large as the laundered ones.
        size = rng.lognormal(0, 0.6, count) * np.where(rng.random(count) < 0.04, 12, 1)
        time = rng.uniform(0, DAY, count)
        return _Payments(src, dst, time, self._usual_amount[src] * size, np.zeros(count, bool))

    def _stars(
        self, count: int, amounts: tuple[int, int], spread: int, *, inward: bool, illicit: bool
    ) -> _Payments:
        """Groups that pay one account, or are paid by it, within `spread` ticks."""
        rng = self._rng
        star = np.repeat(np.arange(count), rng.integers(5, 10, count))
        centre, rim = self._anyone(count)[star], self._anyone(len(star))
        time = rng.uniform(0, DAY - spread, count)[star] + rng.uniform(0, spread, len(star))
        src, dst = (rim, centre) if inward else (centre, rim)
        amount = rng.uniform(*amounts, len(star))
        return _Payments(src, dst, time, amount, np.full(len(star), illicit))

    def _rings(self, sums: NDArray[np.float64], pause: int) -> _Payments:
        """Each sum goes round a ring of accounts, which take 2% each and wait about `pause`."""
        rng = self._rng
        sizes = rng.integers(4, 7, len(sums))
        ring = np.repeat(np.arange(len(sums)), sizes)
        first = (np.cumsum(sizes) - sizes)[ring]
        hop = np.arange(len(ring)) - first
        src = self._anyone(len(ring))
        dst = src[first + (hop + 1) % sizes[ring]]
        start = rng.uniform(0, DAY - 6 * pause, len(sums))[ring]
        time = start + (hop + rng.random(len(ring))) * pause
        return _Payments(src, dst, time, sums[ring] * 0.98**hop, np.ones(len(ring), bool))

    def _anyone(self, count: int) -> NDArray[np.int64]:
        return self._rng.integers(self._accounts, size=count)


def _shares(weights: NDArray[np.floating]) -> NDArray[np.floating]:
    return weights / weights.sum()


def _join(parts: list[_Payments]) -> _Payments:
    return _Payments(*map(np.concatenate, zip(*parts, strict=True)))


def _account_names(numbers: NDArray[np.int64]) -> pa.Array:
    return pc.utf8_replace_slice(pa.array(numbers).cast(pa.string()), 0, 0, "acct-")
