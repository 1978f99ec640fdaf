"""What became of a payment: the one outcome by which every figure counts it."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..archive import HELD, Archive, Commit, DecisionFiles, Resolutions
from ..state import Keys, hash_ids


class Outcome(IntEnum):
    """The earliest moment at which a payment was flagged. For a licit one, `MISSED` is right."""

    STOPPED = 0  # at arrival, and no analyst has released it
    ALERTED = 1  # at its window's close
    FOUND_LATER = 2  # by a revision
    MISSED = 3


OUTCOME_WORDS = {
    "stopped": "stopped at arrival",
    "alerted": "alerted at the close",
    "found_later": "found later",
    "missed": "missed",
}


def outcomes_of(stopped: Any, alerted: Any, found_later: Any) -> NDArray[np.int8]:
    """Each payment's `Outcome`, given an array of booleans, or one for all, for each moment."""
    moments = np.broadcast_arrays(stopped, alerted, found_later)
    return np.select(moments, list(Outcome)[:-1], Outcome.MISSED).astype(np.int8)


@dataclass(frozen=True, slots=True)
class Tally:
    """Some frauds, and the money in them. Over several seeds, each is a mean."""

    frauds: float
    money: float


def tally(outcomes: NDArray[np.int8], amounts: NDArray[np.float64]) -> dict[str, Tally]:
    """Sum up some frauds by the names of their outcomes."""
    return {
        each.name.lower(): Tally(
            int((outcomes == each).sum()), float(amounts[outcomes == each].sum())
        )
        for each in Outcome
    }


@dataclass(frozen=True, slots=True)
class ArchivedOutcomes:
    """The keys of one shard's payments that were flagged at each moment."""

    stopped: Keys
    alerted: Keys
    found_later: Keys

    @classmethod
    def of(cls, shard: Archive, last: Commit, first: int) -> Self:
        """Read those of the payments from a window on."""
        recent = pc.field("window") >= first
        own = recent & HELD & (pc.field("shard") == shard.shard)
        held = DecisionFiles(shard).select(own, ["id"])["id"]
        resolved = Resolutions(shard.store).each().values() if len(held) else ()
        released = [r.id for r in resolved if (r.shard, r.outcome) == (shard.shard, "released")]
        alerts = shard.select(shard.since(last, first), "alerts", recent, ["id", "revised_in"])
        is_revised = np.asarray(alerts["revised_in"].is_valid(), bool)
        return cls(
            np.setdiff1d(hash_ids(held), hash_ids(pa.array(released, pa.string()))),
            hash_ids(alerts["id"])[~is_revised],
            hash_ids(alerts["id"])[is_revised],
        )

    def of_payments(self, keys: Keys, alerted: NDArray[np.bool_] | None = None) -> NDArray[np.int8]:
        """Some payments' outcomes. `alerted` may say which of them alerted at their close."""
        alerted = np.isin(keys, self.alerted) if alerted is None else alerted
        return outcomes_of(np.isin(keys, self.stopped), alerted, np.isin(keys, self.found_later))
