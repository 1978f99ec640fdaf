"""Computes an aggregate for a window's edges, and the records that add the window to its store.

Only the ends of a group's queue are read: the entries that leave the frame during the window and,
for a maximum, those that the window outdoes. An entry leaves once, so an edge costs amortised O(1)
however large its group is.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....streams.windowing.spec import NEVER
from ...config.aggregate_definition import AggregateDefinition
from ..keys import combine
from ..numbering import number
from ..record_table import Records
from . import kernels
from .inputs import Inputs
from .kernels import Timeline
from .store import Positions, QueueStore, entry_keys, ranks_within, value_keys


@dataclass(frozen=True, slots=True)
class Writes:
    """The records to put into a `QueueStore`'s tables. One that is `seen` at NEVER is deleted."""

    groups: Records
    entries: list[Records]


class Slide:
    """One aggregate's pass over one window. It leaves the store as it is.

    Args:
        inputs: The window's edges.
        window: The window's index.
        start: The window's first tick.

    Attributes:
        values: The aggregate for each of the `inputs`.
        writes: What the store needs to remember them.
    """

    def __init__(
        self,
        definition: AggregateDefinition,
        store: QueueStore,
        inputs: Inputs,
        window: int,
        start: int,
    ) -> None:
        self._store, self._over, self._window = store, definition.over, window
        first, group = number(inputs.group)
        self._groups = groups = store.groups.get(inputs.group[first])
        self._renew_idle_queues(now=np.maximum(inputs.time[first], start))
        # Times must not fall within a queue, so a late edge is no older than its group's latest.
        time = np.maximum(inputs.time, groups["latest"][group])
        np.maximum.at(groups["latest"], group, time)
        groups["seen"] = window
        self._sizes = np.bincount(group)

        stored, owner = store.scan(groups, self._sizes, self._has_expired)
        owner = np.concatenate([owner, group])
        order = np.argsort(owner, kind="stable")
        self._owner, self._is_new = owner[order], order >= len(stored)
        starts = np.append(0, np.bincount(owner).cumsum())
        self._rows = Timeline(
            starts=starts,
            first_new=starts[1:] - self._sizes,
            time=np.concatenate([stored["time"], time])[order],
            value=np.concatenate([stored["value"], inputs.value])[order],
            counts=np.concatenate([np.ones(len(stored), bool), inputs.counts])[order],
            result=np.full(len(order), np.nan),
            dropped=np.zeros(len(order), bool),
        )

        entries = [self._dequeue(stored, owner[: len(stored)])]
        if definition.how == "max":
            entries.append(self._slide_max())
        elif definition.how == "distinct":
            entries.append(self._slide_distinct())
        else:
            self._slide_totals(mean=definition.how == "mean")
        self.writes = Writes(groups, [*entries, self._enqueue()])
        self.values: NDArray[np.float64] = np.empty(len(group))
        self.values[order[self._is_new] - len(stored)] = self._rows.result[self._is_new]

    def _renew_idle_queues(self, now: NDArray[np.int64]) -> None:
        """Give a new, empty queue to each group whose entries have all expired by its `now`.

        The store may have forgotten some of the old queue's records, and forgets the rest in time.
        """
        groups = self._groups
        idle = np.flatnonzero(groups["latest"] <= now - self._over)
        window = np.full(len(idle), self._window)
        groups["queue"][idle] = combine(groups["key"][idle], groups["queue"][idle], window)
        groups["latest"][idle] = NEVER
        for name in ("head", "tail", "count", "digits"):
            groups[name][idle] = 0

    def _has_expired(self, entries: Records, owner: Positions) -> NDArray[np.bool_]:
        return entries["time"] <= self._groups["latest"][owner] - self._over

    def _slide_totals(self, *, mean: bool) -> None:
        groups = self._groups
        count, digits = groups["count"].copy(), groups["digits"].copy()
        kernels.slide_totals(self._rows, self._over, count, digits, mean)
        groups["count"], groups["digits"] = count, digits

    def _slide_distinct(self) -> Records:
        """Return the records of the values that have entered or left the frame."""
        groups, rows = self._groups, self._rows
        keys = value_keys(groups["queue"][self._owner], rows.value)
        first, value_of = number(keys)
        records = self._store.entries.get(keys[first])
        count, last_time = groups["count"].copy(), records["time"].copy()
        kernels.slide_distinct(rows, self._over, count, value_of, last_time, NEVER)
        changed = last_time != records["time"]
        groups["count"], records["time"] = count, last_time
        records["seen"] = np.where(last_time == NEVER, NEVER, self._window)
        return records.compress(changed)

    def _slide_max(self) -> Records:
        """Return the deletions of the stored entries that a new edge is at least as large as."""
        groups, rows = self._groups, self._rows
        kernels.slide_max(rows, self._over)
        new, largest = self._is_new & rows.counts, np.full(len(groups), -np.inf)
        np.maximum.at(largest, self._owner[new], rows.value[new].view(np.float64))

        def is_outdone(entries: Records, owner: Positions) -> NDArray[np.bool_]:
            return entries["value"].view(np.float64) <= largest[owner]

        entries, owner = self._store.scan(groups, self._sizes, is_outdone, from_tail=True)
        outdone = is_outdone(entries, owner)
        groups["tail"] -= np.bincount(owner[outdone], minlength=len(groups))
        return _deleted(entries.compress(outdone))

    def _dequeue(self, stored: Records, owner: Positions) -> Records:
        """Move each queue's head past the entries that have expired, and return their deletions."""
        expired = self._has_expired(stored, owner)
        self._groups["head"] += np.bincount(owner[expired], minlength=len(self._groups))
        return _deleted(stored.compress(expired))

    def _enqueue(self) -> Records:
        """Append the new edges that later frames need to their queues, and return their entries."""
        groups, rows = self._groups, self._rows
        kept = self._is_new & rows.counts & ~rows.dropped
        owner = self._owner[kept]
        sizes = np.bincount(owner, minlength=len(groups))
        keys = entry_keys(groups["queue"][owner], groups["tail"][owner] + ranks_within(sizes))
        groups["tail"] += sizes
        entries = self._store.entries.get(keys)
        entries["seen"], entries["time"] = self._window, rows.time[kept]
        entries["value"] = rows.value[kept]
        return entries


def _deleted(entries: Records) -> Records:
    entries["seen"] = NEVER
    return entries
