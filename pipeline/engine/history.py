"""All that one graph's stream remembers, and the one loop that replays closed windows into it."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...models.core import Task
from ...streams.records import columns, status_codes
from ...streams.windowing import FOREVER, NEVER, Window
from ..config import HistoryConfig
from ..labels import (
    LABEL,
    LabelTimeline,
    earliest_known_at,
    for_history,
    label_records,
    of_kind,
    revise,
)
from ..state import (
    AccountState,
    EdgeIndex,
    Keys,
    LabelChanges,
    Records,
    RecordTable,
    StateComponent,
    WindowContext,
    WindowGraph,
    hash_ids,
    new_component,
    number,
)
from ..state.storage import Budget, Folder


@dataclass(frozen=True, slots=True)
class HistoryStep:
    """What history made of a window.

    Attributes:
        context: The window without its repeats, and what was known before it.
        duplicates: How many edges and node records repeated earlier ones.
        conflicts: The edges that reused an id with other content.
        updates: The records that gave a payment another status.
    """

    context: WindowContext
    duplicates: int
    conflicts: pa.Table
    updates: pa.Table


class History:
    """The index of recent edges, and the state components that features are computed from.

    Args:
        config: The windows, half-lives and horizons.
        task: What is scored.
        components: The names of the components to keep, besides that of accounts.

    Attributes:
        edges: The index of recent edges.
        last_scored: The last window that had anything to score.
        label_dates_checked_from: The first window whose edges refuse labels that are dated well
            before them. See the field of `Commit` with this name.
        required: The components whose errors `advance` raises, or None for all. Any other
            component that raises is dropped.
        folder: Where its runs are written.
        budget: What `advance` keeps its memory within, or None if the owner sees to that.
        dropped: The error of each component that the last `advance` dropped.
    """

    def __init__(self, config: HistoryConfig, task: Task, components: Iterable[str] = ()) -> None:
        self.task: Task = task
        self.last_scored: int | None = None
        self.required: Collection[str] | None = None
        self.dropped: dict[str, Exception] = {}
        self.label_dates_checked_from = NEVER
        self.folder = Folder(config.folder)
        self.budget: Budget | None = Budget(config.memory, self.folder)
        self._config, self.edges = config, EdgeIndex(config)
        self.components: dict[str, StateComponent[Any]] = {
            name: new_component(name, config) for name in (AccountState.name, *components)
        }

    @property
    def stores(self) -> dict[str, RecordTable]:
        """Everything that a snapshot must hold, by name."""
        stores = {
            name: store
            for component in self.components.values()
            for name, store in component.stores.items()
        }
        return stores | {EdgeIndex.name: self.edges.store}

    @property
    def size(self) -> int:
        """The number of records held."""
        return sum(store.size for store in self.stores.values())

    def adopt(self, rebuilt: "History", components: Iterable[str]) -> None:
        """Take components from a history that has been replayed up to the same window.

        Its edge index comes too: a migrated one may lack the edges' times, which they need.
        """
        self.edges = rebuilt.edges
        self.components |= {name: rebuilt.components[name] for name in components}

    def move_to(self, window: int) -> None:
        """Count every record's age from this window."""
        self.edges.store.advance(window)
        self._map(lambda component: [each.advance(window) for each in component.stores.values()])

    def advance(self, window: Window, *, read: bool = True) -> HistoryStep:
        """Apply the window's labels, read the state, and only then add the window's own edges.

        Without `read` it is quicker, and the step's context has no views.
        """
        index = window.index
        self.dropped = {}
        if self.budget:
            self.budget.enforce(self.stores.values(), wait=True)
        self.move_to(index)
        labels, timeline = for_history(window.labels), None
        if any(each.reads_label_events for each in self.components.values()):
            timeline = LabelTimeline(self.edges.store, labels)
        account_labels = self._account_labels(labels) if read else None
        applied, of_nodes = self._apply_labels(labels, index)

        new = self.edges.deduplicate(window.edges, index, self._earliest(window.edges, index))
        nodes = self.accounts.drop_repeats(window.nodes)
        duplicates = new.duplicates + len(window.nodes) - len(nodes)
        window = Window(index, new.edges, nodes, window.labels)
        graph = _graph_of(window, new.records["src"], new.records["dst"])
        graph = replace(graph, updates=new.updates)
        if timeline:
            earliest = self._earliest(new.edges, index)
            graph = replace(graph, labels=timeline.events(new.records, earliest, of_nodes))

        views: dict[str, Any] = {}
        if read:
            views = self._map(lambda component: component.read(window, graph))
            self._map(lambda component: component.update(window, graph, views[component.name]))
        else:
            self._map(lambda component: component.update_unread(window, graph))
        # An edge's label never informs its own window, so these count from the next.
        applied.append(self._label_edges(new.early_labels(), index + 1))

        gap = 1 if self.last_scored is None else index - self.last_scored
        changes = pa.concat_tables(applied)
        context = WindowContext(window, graph, views, self.task, gap, changes, account_labels)
        if context.subject_count:
            self.last_scored = index
        return HistoryStep(context, duplicates, new.conflicts, new.later)

    def peek(self, window: Window) -> WindowContext:
        """The context of a window that is still open. History is left as it was.

        Only the graph memory and the profiles take its labels in, and none on its own edges.
        """
        keys, labels = hash_ids(window.edges["id"]), for_history(window.labels)
        first = number(keys)[0]
        edges = window.edges.take(first[~self.edges.store.get(keys[first])["arrived"]])
        window = replace(window, edges=edges, nodes=self.accounts.drop_repeats(window.nodes))
        events = LabelTimeline(self.edges.store, labels).events(
            self.edges.store.get(keys[:0]), NEVER, self._revised_accounts(labels)
        )
        graph = _graph_of(window, hash_ids(edges["src"]), hash_ids(edges["dst"]))
        graph = replace(graph, labels=events)
        views = {name: each.read(window, graph) for name, each in self.components.items()}
        gap = 1 if self.last_scored is None else window.index - self.last_scored
        context = WindowContext(window, graph, views, self.task, gap)
        return replace(context, account_labels=self._account_labels(labels))

    def label_accounts(self, labels: pa.Table, window: int) -> LabelChanges:
        """Store those of some labels that are on accounts, and that replace the stored ones."""
        changes = self._revised_accounts(labels)
        self.accounts.label_accounts(changes, window)
        if self.task == "edge" and len(changes.labels):
            self.accounts.keep_confirmations(changes, window)
        return changes

    def _revised_accounts(self, labels: pa.Table) -> LabelChanges:
        return revise(self.accounts.with_labels, of_kind(labels, "node"))

    def _account_labels(self, labels: pa.Table) -> Records | None:
        """See `WindowContext.account_labels`. The labels must be yet to be stored."""
        if self.task != "edge" or not len(labels := of_kind(labels, "node")):
            return None
        given = label_records(labels, "node")
        stored = self.accounts.with_labels(np.unique(given["key"]))
        earlier = np.zeros(len(stored), LABEL)
        for name in ("key", "known_at", "label"):
            earlier[name] = stored[name]
        earlier["window"] = NEVER
        return np.append(earlier, given)

    def _earliest(self, edges: pa.Table, window: int) -> NDArray[np.int64] | int:
        """The earliest `known_at` that a label on each of a window's edges may have."""
        if window < self.label_dates_checked_from:
            return NEVER
        return earliest_known_at(columns.array(edges, "time"), self._config)

    def _map(self, action: Callable[[StateComponent[Any]], Any]) -> dict[str, Any]:
        """The results of `action` on each component, by name."""
        results = {}
        for name, component in list(self.components.items()):
            try:
                results[name] = action(component)
            except Exception as error:
                if self.required is None or name in (AccountState.name, *self.required):
                    raise
                del self.components[name]
                self.dropped[name] = error
        return results

    @property
    def accounts(self) -> AccountState:
        accounts = self.components[AccountState.name]
        assert isinstance(accounts, AccountState)
        return accounts

    def _apply_labels(self, labels: pa.Table, window: int) -> tuple[list[pa.Table], LabelChanges]:
        """Store a window's labels. Return the rows for `applied_labels`, and those on accounts."""
        of_edges = revise(self.edges.store.get, of_kind(labels, "edge"))
        applied = self._label_edges(self.edges.label_edges(of_edges, window), window)
        of_nodes = self.label_accounts(labels, window)
        return [applied, _applied(of_nodes, window)], of_nodes

    def _label_edges(self, changes: LabelChanges, window: int) -> pa.Table:
        """Tell each component of the label changes on the edges that it has seen."""

        def apply(component: StateComponent[Any]) -> None:
            known = changes.records["seen"] >= component.complete_from
            component.apply_labels(changes if known.all() else changes.filter(known))

        if len(changes.labels):
            self._map(apply)
        return _applied(changes, window)


def _graph_of(window: Window, payers: Keys, payees: Keys) -> WindowGraph:
    return WindowGraph.of(
        src_keys=payers,
        dst_keys=payees,
        time=columns.array(window.edges, "time"),
        amount=columns.array(window.edges, "amount"),
        described_keys=hash_ids(window.nodes["id"]),
        status=status_codes(window.edges),
    )


def _applied(changes: LabelChanges, window: int) -> pa.Table:
    """Rows for the table `applied_labels`."""
    labels = changes.labels.select(["kind", "id", "label", "known_at"])
    return labels.append_column("applied_window", pa.array(np.full(len(labels), window)))


ALL_WINDOWS = range(NEVER, FOREVER)


def replay(
    history: History, windows: Iterable[Window], wanted: range = ALL_WINDOWS
) -> Iterator[WindowContext]:
    """Advance `history` through `windows`, and stop before the end of `wanted`.

    Yields:
        The context of each `wanted` window that has anything to score, just as a worker saw it.
    """
    applied: list[pa.Table] = []
    for window in windows:
        if window.index >= wanted.stop:
            return
        context = history.advance(window, read=window.index >= wanted.start).context
        if window.index >= wanted.start:
            applied.append(context.applied_labels)
            if context.subject_count:
                yield replace(context, applied_labels=pa.concat_tables(applied))
                applied = []
