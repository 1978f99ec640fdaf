"""History that moves on by single edges as they arrive, and not by closed windows."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...models.core.snapshot import UNLABELLED
from ...streams.records import columns
from ...streams.serde.decoding import DecodedEdge
from ...streams.windowing.spec import FOREVER, NEVER
from ...streams.windowing.windower import Window, Windower, split_by_window
from ..config.aggregate_definition import AggregateDefinition
from ..config.history import HistoryConfig
from ..labels.edge_labels import earliest_known_at
from ..state.accounts import AccountState
from ..state.aggregates.component import AggregateState
from ..state.aggregates.in_place import InPlaceAggregate
from ..state.edge_batch import EdgeBatch
from ..state.edge_index import Admission
from ..state.memory.component import GraphMemory
from ..state.memory.in_place import InPlaceMemory
from ..state.memory.timeline import Measures
from .history import History
from .label_queue import LabelQueue

RECENT_EDGES = 50_000
_AGREEING_EDGES = 8  # so many must reach a window for time to move there; fewer may be misdated


@dataclass(frozen=True, slots=True)
class Arrivals:
    """What each of some edges found when it first arrived.

    Attributes:
        conflict: Whether an earlier edge with other content has its id. Such an edge is ignored.
        aggregates: The values of each aggregate, with the edge itself counted once.
    """

    edges: Sequence[DecodedEdge]
    batch: EdgeBatch
    conflict: NDArray[np.bool_]
    measures: Measures
    aggregates: dict[AggregateDefinition, NDArray[np.float64]]


class LiveHistory:
    """One graph's history, for edges in whatever order they come. It does no I/O.

    Edges that come in the order of (time, id) find just what a replay of their windows would give
    them. An edge counts once, however often it comes. If it is among the `RECENT_EDGES`, a repeat
    gets what the first found. An older repeat finds the present, in which it has a part.

    Args:
        history: Where to go on from. It must have the graph memory, and is changed in place.
        first_open: The first window that `history` has not been given.
    """

    def __init__(self, history: History, config: HistoryConfig, first_open: int = NEVER) -> None:
        self._history, self._config, self._spec = history, config, config.spec
        self._labels = LabelQueue(config.spec)
        self._window = first_open
        self._recent_times = deque([NEVER], maxlen=_AGREEING_EDGES)
        self._now = NEVER  # the time that they have all reached
        self._moved_to: int | None = None
        # Nothing here reads or keeps up the counts of `AccountState`, so it must take no labels.
        history.components[AccountState.name] = accounts = AccountState(config)
        accounts.complete_from = FOREVER
        memory: Any = history.components[GraphMemory.name]
        self._memory = InPlaceMemory(memory)
        self._aggregates = {
            each.definition: InPlaceAggregate(each)
            for each in history.components.values()
            if isinstance(each, AggregateState)
        }
        room = self._memory.blank_measures(RECENT_EDGES)
        self._recent = _Recent([*room, *(np.empty(RECENT_EDGES) for _ in self._aggregates)])

    @property
    def size(self) -> int:
        return self._history.size

    def add_labels(self, labels: pa.Table) -> None:
        """Take in labels. Each will count for the edges that are dated after its `known_at`."""
        self._labels.add(labels.filter(pc.field("kind") == "edge"))

    @property
    def has_due_labels(self) -> bool:
        """Whether the latest edges have passed any label. It may be read while others write."""
        return self._labels.earliest < self._now

    def apply_some_labels(self, most: int) -> None:
        """Apply some of the labels that are due."""
        if self.has_due_labels:
            self._apply_labels(self._now, most)

    def catch_up(self, edges: pa.Table) -> None:
        """Add a backlog of edges, in the order of time, at the speed of whole windows."""
        for index, rows in split_by_window(
            Windower(self._spec, self._window).place("edges", edges)
        ):
            times = columns.array(rows, "time")
            while self._labels.earliest < min(self._spec.start(index), times[-1]):
                self._apply_labels(min(self._spec.start(index), int(times[-1])))
            labels = self._labels.take(int(times[-1]))
            self._advance(replace(Window.empty(index), edges=rows, labels=labels))
            for time in times[-_AGREEING_EDGES:].tolist():
                self._note(time)

    def arrive(self, edges: Sequence[DecodedEdge]) -> Iterator[Arrivals]:
        """Add edges in the order given, and yield what they find, in one part or more."""
        first = 0
        while first < len(edges):
            while self._labels.earliest < edges[first].time:
                self._apply_labels(edges[first].time)
            window, last = self._window_of(edges[first].time), first
            while last < len(edges) and self._follows_on(edges[last].time, window):
                self._note(edges[last].time)
                last += 1
            yield self._add(edges[first:last], window)
            first = last

    def _follows_on(self, time: int, window: int) -> bool:
        return self._window_of(time) == window and time <= self._labels.earliest

    def _window_of(self, time: int) -> int:
        return max(self._spec.index(time), self._window)

    def _note(self, time: int) -> None:
        self._recent_times.append(time)
        self._now = min(self._recent_times)
        self._window = self._window_of(self._now)

    def _apply_labels(self, before: int, most: int = FOREVER) -> None:
        index = self._window_of(self._labels.earliest)
        self._advance(replace(Window.empty(index), labels=self._labels.take(before, most)))

    def _advance(self, window: Window) -> None:
        self._history.advance(window)
        self._moved_to = window.index

    def _add(self, edges: Sequence[DecodedEdge], window: int) -> Arrivals:
        if window != self._moved_to:
            self._history.move_to(window)
            self._moved_to = window
        batch = EdgeBatch.of(edges, self._config.edge_features)
        earliest = earliest_known_at(batch.time, self._config)
        admitted = self._history.edges.admit(batch, window, earliest)
        self._queue_waiting_labels(edges, admitted)
        measures = self._memory.add(batch, admitted.new, window)
        values = {
            key: each.add(batch, admitted.new, window) for key, each in self._aggregates.items()
        }
        self._recent.exchange(
            batch.ids.tolist(), admitted.new.tolist(), [*measures, *values.values()]
        )
        return Arrivals(edges, batch, admitted.conflict, measures, values)

    def _queue_waiting_labels(self, edges: Sequence[DecodedEdge], admitted: Admission) -> None:
        if len(rows := (admitted.label != UNLABELLED).nonzero()[0]):
            ids, kinds = [edges[n].id for n in rows.tolist()], ["edge"] * len(rows)
            label, known_at = admitted.label[rows], admitted.known_at[rows]
            self._labels.add(
                columns.build("labels", kind=kinds, id=ids, label=label, known_at=known_at)
            )


class _Recent:
    """A ring of what the latest edges found, by the keys of their ids."""

    def __init__(self, arrays: list[NDArray[Any]]) -> None:
        self._rings = list(map(_as_bytes, arrays))
        self._slots: dict[int, int] = {}
        self._keys, self._next = [0] * RECENT_EDGES, 0

    def exchange(self, keys: list[int], new: list[bool], arrays: list[NDArray[Any]]) -> None:
        """Keep the rows of the new edges, and overwrite each repeat's with those of its first."""
        pairs = list(zip(self._rings, map(_as_bytes, arrays), strict=True))
        for row, (key, is_new) in enumerate(zip(keys, new, strict=True)):
            if is_new:
                slot, self._next = self._next, (self._next + 1) % RECENT_EDGES
                self._slots.pop(self._keys[slot], None)
                self._slots[key], self._keys[slot] = slot, key
                for ring, array in pairs:
                    ring[slot] = array[row]
            elif (slot := self._slots.get(key)) is not None:
                for ring, array in pairs:
                    array[row] = ring[slot]


def _as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A view [rows, bytes]. NumPy would copy a record field by field."""
    return array.reshape(len(array), -1).view(np.uint8)
