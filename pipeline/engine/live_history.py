"""History that moves on by single edges as they arrive, and not by closed windows."""

import logging
from collections import OrderedDict, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core import UNLABELLED, Rows
from ...streams.errors import StorageError
from ...streams.ingest.serde import DecodedEdge
from ...streams.records import columns
from ...streams.windowing import (
    FOREVER,
    NEVER,
    WINDOWED,
    Window,
    Windower,
    WindowSpec,
    in_window_order,
)
from ..config import AggregateDefinition, HistoryConfig
from ..labels import earliest_known_at, for_history, label_codes, of_kind
from ..state import Admission, EdgeBatch, Keys, Profiles, hash_ids
from ..state.aggregates import AggregateState
from ..state.memory import GraphMemory, Measures
from ..suspects import Suspicion
from .history import History
from .holds import Confirmed

log = logging.getLogger(__name__)


class _Run(NamedTuple):
    """What is left of labels that were added together. Runs sort by their first two fields.

    Attributes:
        earliest: The first label's `known_at`.
        number: Counts the runs, so that of two labels with one date the one added first leads.
    """

    earliest: int
    number: int
    known_at: NDArray[np.int64]
    rows: pa.Table


class LabelQueue:
    """A queue of labels in the order of `known_at`, as a heap of sorted runs.

    Adding or taking some labels costs in proportion to their number, however many others wait.

    Attributes:
        earliest: The first label's `known_at`, or a number above every time.
    """

    def __init__(self, spec: WindowSpec) -> None:
        self.earliest = FOREVER
        self._spec, self._numbers = spec, count()
        self._runs: list[_Run] = []

    def add(self, labels: pa.Table) -> None:
        """Add rows with the columns of the input `labels`."""
        if len(labels):
            rows = in_window_order("labels", Windower(self._spec).place("labels", labels))
            self._push(next(self._numbers), columns.array(rows, "known_at"), rows)

    def take(self, before: int, most: int) -> pa.Table:
        """Remove the first labels that were known before a time."""
        taken = [WINDOWED["labels"].empty_table()]
        while most and self.earliest < before:
            run, until = heappop(self._runs), before
            if self._runs:  # up to the first label of the next run
                following = self._runs[0]
                until = min(before, following.earliest + (run.number < following.number))
            size = min(int(run.known_at.searchsorted(until)), most)
            taken.append(run.rows.slice(0, size))
            self._push(run.number, run.known_at[size:], run.rows.slice(size))
            most -= size
        return in_window_order("labels", pa.concat_tables(taken))

    def _push(self, number: int, known_at: NDArray[np.int64], rows: pa.Table) -> None:
        if len(known_at):
            heappush(self._runs, _Run(int(known_at[0]), number, known_at, rows))
        self.earliest = self._runs[0].earliest if self._runs else FOREVER


RECENT_EDGES = 50_000
AT_ONCE = 250  # so many labels, and so many edges, are few enough for a request to wait for
_LEAST_LABELS = 5  # applying fewer together takes about as long as applying so many
_FEW_EDGES = 100  # so many are added sooner one by one than as a window
_EDGES_PER_TICK = 10_000
_EDGES_PER_CHECK = 1_000  # of the memory that history takes
_CHECKS_SKIPPED = 20  # after one has found the disk full

_Arrays = tuple[NDArray[Any], ...]


@dataclass(frozen=True, slots=True)
class Arrivals:
    """What each of some edges found when it first arrived.

    Attributes:
        new: Whether its id is new.
        conflict: Whether an earlier edge with other content has its id. Such an edge is ignored.
        aggregates: The values of each aggregate, with the edge itself counted once.
        profiles: What `Profiles` measured, if history has that.
        suspicion: That of the last close, if one is known.
    """

    edges: Sequence[DecodedEdge]
    batch: EdgeBatch
    new: NDArray[np.bool_]
    conflict: NDArray[np.bool_]
    measures: Measures
    aggregates: dict[AggregateDefinition, NDArray[np.float64]]
    profiles: Rows | None
    confirmed: Confirmed
    suspicion: Suspicion | None


class LiveHistory:
    """One graph's history, for edges in whatever order they come.

    Edges that come in the order of (time, id) find just what a replay of their windows would give
    them. An edge counts once, however often it comes. If it is among the `RECENT_EDGES`, a repeat
    gets what the first found. An older repeat finds the present, in which it has a part.

    An edge's time bears only on the records of its own accounts, links and groups: it finds one
    expired if that is so by its own time. Memory is reclaimed by a clock that a few misdated edges
    cannot move: the median time of each `_EDGES_PER_TICK` edges.

    No edge waits for a run to be written. While the disk is full, history stays in memory.

    Args:
        history: Where to go on from. It must have the graph memory, and is changed in place.
        first_open: The first window that `history` has not been given.

    Attributes:
        suspicion: What the worker's last close has left. Any thread may replace it.
    """

    def __init__(self, history: History, config: HistoryConfig, first_open: int = NEVER) -> None:
        self._history, self._config, self._spec = history, config, config.spec
        self._labels = LabelQueue(config.spec)
        self._times: list[int] = []  # of the edges since the clock last ticked
        self._now = NEVER  # the time of the edge that came last
        self._moved_to: int | None = None
        # Nothing here reads or keeps up the counts of `AccountState`, so it takes no edge's label.
        history.accounts.complete_from = FOREVER
        self.suspicion: Suspicion | None = None
        self._profiles: Any = history.components.get(Profiles.name)
        self._memory: Any = history.components[GraphMemory.name]
        self._budget, history.budget, self._unchecked = history.budget, None, 0
        self._aggregates = {
            each.definition: each
            for each in history.components.values()
            if isinstance(each, AggregateState)
        }
        self._recent = _Recent()
        self._set_clock(first_open)

    @property
    def size(self) -> int:
        return self._history.size

    def add_labels(self, labels: pa.Table) -> None:
        """Take in labels. Each will count for the edges that are dated after its `known_at`."""
        self._labels.add(for_history(labels))

    @property
    def has_due_labels(self) -> bool:
        """Whether the latest edge has passed any label. It may be read while others write."""
        return self._labels.earliest < self._now

    def apply_some_labels(self) -> None:
        """Apply up to `AT_ONCE` of the labels that are due."""
        if self.has_due_labels:
            self._apply_labels(self._now, AT_ONCE)

    def catch_up(self, edges: pa.Table, most: int = AT_ONCE) -> pa.Table:
        """Take one step through a backlog that is in the order of time, and return what is left.

        A step adds at most so many edges, and so many of the labels that they pass.
        """
        times = columns.array(edges[:most], "time")
        if len(edges) <= min(_FEW_EDGES, most) and times[-1] <= self._labels.earliest:
            deque(self.arrive(DecodedEdge.rows_of(edges)), maxlen=0)
            return edges[:0]
        index = self._window_of(int(times[0]))
        if self._labels.earliest < (start := min(self._spec.start(index), int(times[0]))):
            self._apply_labels(start, most)
            return edges
        times = times[: times.searchsorted(self._spec.start(index + 1))]
        labels = self._labels.take(int(times[-1]), most)
        times = times[: times.searchsorted(self._labels.earliest, "right")]
        added, rest = edges[: len(times)], edges[len(times) :]
        self._moved_to = index
        window = replace(Window.empty(index), edges=added, labels=labels)
        context = self._history.advance(window).context
        if context.subject_count and len(rest) < RECENT_EDGES:
            measures = context.view(GraphMemory).at_arrival()
            values = [context.view(type(each)).values for each in self._aggregates.values()]
            values += [context.view(Profiles).at_arrival] if self._profiles else []
            keys = hash_ids(context.window.edges["id"])
            self._recent.exchange(keys, repeat(True), (*measures, *values))
        self._count_times(times.tolist())
        return rest

    def arrive(self, edges: Sequence[DecodedEdge]) -> Iterator[Arrivals]:
        """Add edges in the order given, and yield what they find, in one part or more.

        Labels that the edges pass are applied first, up to `AT_ONCE` in all. The owner must
        see to any more, by `apply_some_labels`.
        """
        first, allowance = 0, AT_ONCE
        while first < len(edges):
            while allowance > 0 and self._labels.earliest < edges[first].time:
                allowance -= max(self._apply_labels(edges[first].time, allowance), _LEAST_LABELS)
            window, last = self._window_of(edges[first].time), first + 1
            until = self._labels.earliest if allowance > 0 else FOREVER
            while (
                last < len(edges)
                and edges[last].time <= until
                and self._window_of(edges[last].time) == window
            ):
                last += 1
            yield self._add(edges[first:last], window)
            first = last

    def reopen(self, ids: Keys) -> None:
        """See `EdgeIndex.reopen`."""
        self._history.edges.reopen(ids)

    def _window_of(self, time: int) -> int:
        return max(self._spec.index(time), self._clock)

    def _count_times(self, times: list[int]) -> None:
        """Note the times of some edges that have been added, and move the clock if it is due."""
        self._now = times[-1] if times else self._now
        self._times += times
        if len(self._times) >= _EDGES_PER_TICK:
            self._set_clock(self._window_of(int(np.median(self._times))))
            self._times = []
        self._count_writes(len(times))

    def _count_writes(self, count: int) -> None:
        self._unchecked += count
        if self._budget and self._unchecked >= _EDGES_PER_CHECK:
            self._unchecked = 0
            try:
                self._budget.enforce(self._history.stores.values(), wait=False)
            except StorageError as error:
                self._unchecked = -_CHECKS_SKIPPED * _EDGES_PER_CHECK
                log.error("%s Until then it stays in memory, beyond runtime.memory.", error)

    def _set_clock(self, window: int) -> None:
        self._clock, self._moved_to = window, None
        for store in self._history.stores.values():
            store.hold_at(window)

    def _apply_labels(self, before: int, most: int) -> int:
        """Apply the first labels that were known before a time, and return how many they are."""
        self._move_to(self._window_of(self._labels.earliest))
        taken = self._labels.take(before, most)
        labels = of_kind(taken, "edge")
        known_at = columns.array(labels, "known_at").copy()
        windows = np.maximum(self._spec.index(known_at), self._clock)
        keys, codes = hash_ids(labels["id"]), label_codes(labels).copy()
        changes = self._history.edges.relabel(keys, codes, known_at, windows)
        for component in filter(None, (self._memory, self._profiles)):
            component.relabel(*changes)
        if len(labels) < len(taken):
            window = self._window_of(taken["known_at"][-1].as_py())
            accounts = self._history.label_accounts(taken, window).records
            self._memory.label_accounts(accounts["key"], accounts["label"], window)
        self._count_writes(len(taken))
        return len(taken)

    def _move_to(self, window: int) -> None:
        if window != self._moved_to:
            self._history.move_to(window)
            self._moved_to = window

    def _add(self, edges: Sequence[DecodedEdge], window: int) -> Arrivals:
        self._move_to(window)
        batch = EdgeBatch.of(edges, self._config.edge_features)
        earliest = earliest_known_at(batch.time, self._config)
        admitted = self._history.edges.admit(batch, window, earliest)
        self._queue_waiting_labels(edges, admitted)
        measures, new = self._memory.add(batch, admitted, window), admitted.new
        values = {
            key: each.add(edges, batch, admitted.kind, window)
            for key, each in self._aggregates.items()
        }
        profiles = [self._profiles.add(batch, new, window)] if self._profiles else []
        found = (*measures, *values.values(), *profiles)
        self._recent.exchange(batch.ids, new.tolist(), found)
        self._count_times(batch.time.tolist())
        ends = np.append(batch.src, batch.dst)
        confirmed = self._history.accounts.are_confirmed(ends, self._memory.labels_of(ends, window))
        return Arrivals(
            edges=edges,
            batch=batch,
            new=new,
            conflict=admitted.conflict,
            measures=measures,
            aggregates=values,
            profiles=profiles[0] if profiles else None,
            confirmed=confirmed.reshape(2, -1).T,
            suspicion=self.suspicion,
        )

    def _queue_waiting_labels(self, edges: Sequence[DecodedEdge], admitted: Admission) -> None:
        if rows := [n for n, label in enumerate(admitted.label.tolist()) if label != UNLABELLED]:
            ids, kinds = [edges[n].id for n in rows], ["edge"] * len(rows)
            label, known_at = admitted.label[rows], admitted.records["known_at"][rows]
            self._labels.add(
                columns.build("labels", kind=kinds, id=ids, label=label, known_at=known_at)
            )


def compile_kernels(config: HistoryConfig, components: Collection[str]) -> None:
    """Take a made-up burst through an empty history, so that no request waits for a compiler."""
    names, size = config.edge_features, 2 * _FEW_EDGES
    own = {
        name: [[None] * len(getattr(names, name))] * size
        for name in ("numbers", "categories", "links")
    }
    ids = list(map(str, range(size)))
    edges = columns.build("edges", id=ids, src=ids, dst=ids, time=list(range(size)), **own)
    history = LiveHistory(History(config, "edge", components), config)
    history.add_labels(columns.build("labels", kind=["edge"], id=["0"], label=[1], known_at=[0]))
    while edges:
        edges = history.catch_up(edges, _FEW_EDGES + 1)


class _Recent:
    """What the latest edges found: for the key of each id, some arrays and its row in them."""

    def __init__(self) -> None:
        self._found: OrderedDict[int, tuple[_Arrays, int]] = OrderedDict()

    def exchange(self, keys: Keys, new: Iterable[bool], arrays: _Arrays) -> None:
        """Keep the rows of the new edges, and overwrite each repeat's with those of its first."""
        for row, (key, is_new) in enumerate(zip(keys.tolist(), new, strict=False)):
            if is_new:
                self._found[key] = arrays, row
                self._found.move_to_end(key)
            elif key in self._found:
                firsts, at = self._found[key]
                for array, first in zip(arrays, firsts, strict=True):
                    array[row] = first[at]
        while len(self._found) > RECENT_EDGES:
            self._found.popitem(last=False)
