"""How sure a claim about some labelled rows is, given that frauds come in clusters.

A stolen card makes many payments, and a ring lasts a day or two. A model that catches one of their
payments catches the others too, so they are one piece of evidence, and are resampled together.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

# Where a row comes from: the hashes of its two accounts, or 0 if they are unknown, and its window.
ORIGIN = np.dtype([("payer", np.uint32), ("payee", np.uint32), ("window", np.int64)])
Origins = NDArray[np.void]
Weights = NDArray[np.float64]

_RESAMPLINGS = 200


def origins_of(payer: NDArray[np.uint64], payee: NDArray[np.uint64], window: int) -> Origins:
    """The `ORIGIN` of each of a window's rows. A row that is an account is at both of its ends."""
    origins = np.empty(len(payer), ORIGIN)
    origins["payer"], origins["payee"], origins["window"] = payer, payee, window
    return origins


class Bootstrap:
    """Seeded resamplings of rows: once by account or ring, and once by day.

    Args:
        labels: [rows]. 1 for illicit, and 0 for licit.
        origins: [rows].
        windows_a_day: The windows in a day. It is 1 for longer windows and for steps.

    Attributes:
        episodes: The independent frauds, where those of one account or ring on one day are one.
    """

    def __init__(self, labels: NDArray[Any], origins: Origins, windows_a_day: int) -> None:
        illicit = labels == 1
        _, days = np.unique(origins["window"] // windows_a_day, return_inverse=True)
        self._groupings = np.stack([_rings(illicit, origins), days])
        self.episodes = np.unique(self._groupings[:, illicit], axis=1).shape[1]

    def confidence(self, claim: Callable[[Weights], bool]) -> float:
        """The share of resamplings in which a claim holds, under the less favourable grouping.

        `claim` is given a weight for each row. No resampling can show what a few episodes have in
        common by chance, so the result is at most that of a sign test in which they all agree.
        """
        return float(min(1 - 0.5**self.episodes, *self._resampled(claim).mean(axis=1)))

    def interval(self, figures: Callable[[Weights], Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The ends of some figures' 95% intervals, each the wider of the two groupings'."""
        low, high = np.quantile(self._resampled(figures), [0.025, 0.975], axis=1)
        return low.min(axis=0), high.max(axis=0)

    def _resampled(self, measure: Callable[[Weights], Any]) -> NDArray[np.float64]:
        """[groupings, resamplings, …]."""
        found = []
        for groups in self._groupings:
            rng, count = np.random.default_rng(0), groups.max() + 1
            # The Bayesian bootstrap: no weight is 0, so no resampling lacks a class.
            found.append(
                [measure(rng.exponential(size=count)[groups]) for _ in range(_RESAMPLINGS)]
            )
        return np.array(found, np.float64)


def _rings(illicit: NDArray[np.bool_], origins: Origins) -> NDArray[np.int64]:
    """A group for each row: one of its accounts, or the ring to which that account belongs.

    A fraud goes with the end that stands out more from the base rate: the stolen card, and not the
    busy shop; the mule, and not its victim. It joins its ends if both are mostly illicit. A licit
    row goes with its payer, or with its payee in a stream that has more of those.
    """
    keys = np.stack([origins["payer"], origins["payee"]]).astype(np.int64)
    keys = np.where(keys == 0, -1 - np.arange(len(origins)), keys)
    accounts, ends = np.unique(keys.ravel(), return_inverse=True)
    payer, payee = ends.reshape(2, -1)
    rows, frauds = np.bincount(ends), np.bincount(ends, np.tile(illicit, 2))
    excess = (frauds - illicit.mean() * rows) / np.sqrt(rows)
    more_payees = len(np.unique(payee)) > len(np.unique(payer))
    by_payee = np.where(illicit, excess[payee] > excess[payer], more_payees)
    mostly_illicit = 2 * frauds > rows
    joins = illicit & mostly_illicit[payer] & mostly_illicit[payee]
    ties = coo_array((np.ones(joins.sum()), (payer[joins], payee[joins])), (len(accounts),) * 2)
    _, ring = connected_components(ties, directed=False)
    return ring[np.where(by_payee, payee, payer)]
