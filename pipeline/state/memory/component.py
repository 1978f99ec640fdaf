"""The graph memory as a state component, for windows and for payments as they arrive."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ....models.core import UNLABELLED
from ....streams.windowing import NEVER, Window
from ...config import HistoryConfig
from ..categories import NO_BUCKET, buckets
from ..component import StateComponent
from ..edge_batch import EdgeBatch
from ..edge_index import Admission
from ..keys import Keys
from ..label_changes import LabelChanges
from ..links import link_keys
from ..record_table import Records, RecordTable
from ..updates import moved
from ..window_graph import WindowGraph
from . import timeline
from .records import FIELDS
from .tables import MemoryTables
from .timeline import Events, Measures
from .view import MemoryView, Payments

_NO_NODES = np.empty(0, np.uint64)


class GraphMemory(StateComponent[MemoryView]):
    """The graph of the stream's past, bounded for each account. `records` defines its tables.

    It follows event time within a window, so it takes labels from the graph's `labels`, each at
    its own `known_at`. A record that has had no payment for `history.evict_after` is forgotten.
    """

    name = "memory"
    reads_label_events = True

    def __init__(self, config: HistoryConfig) -> None:
        super().__init__(config)
        for name in MemoryTables._fields[1:]:  # the first is `store`
            self.more_stores[name] = RecordTable(config.evict_after, **FIELDS[name])

    def new_store(self) -> RecordTable:
        return RecordTable(self.config.evict_after, **FIELDS["activity"])

    @property
    def _tables(self) -> MemoryTables:
        return MemoryTables(self.store, **self.more_stores)

    def apply_labels(self, changes: LabelChanges) -> None:
        """Do nothing: `update` applies the same labels, each in its turn."""

    def read(self, window: Window, graph: WindowGraph) -> MemoryView:
        axis = self.config.axis
        return MemoryView.gather(self._tables, self._payments(window, graph), axis.day, axis.second)

    def update(self, window: Window, graph: WindowGraph, view: MemoryView) -> None:
        self._tables.store(view.after(), view.events, window.index)
        self._label_accounts(graph, window.index)

    def update_unread(self, window: Window, graph: WindowGraph) -> None:
        payments = self._payments(window, graph)
        events, links = payments.events()
        self._take(
            events, links, Measures.blank(*payments.links.shape, in_full=False), window.index
        )
        self._label_accounts(graph, window.index)

    def add(self, edges: EdgeBatch, admitted: Admission, window: int) -> Measures:
        """Measure each edge against all that arrived before it, and remember it if it is new."""
        (count, links), new = edges.links.shape, admitted.new
        events, out = Events.blank(count, links), Measures.blank(count, links, in_full=True)
        payments = edges.src, edges.dst, edges.time, edges.amount, edges.status
        events.set_payments(slice(None), *payments, _first(edges.buckets))
        if new.all():
            self._take(events, edges.links, out, window)
            return out
        # A repeat is taken alone, and what it changes is dropped.
        repeats = np.flatnonzero(~new).tolist()
        for start, stop in pairwise(sorted({0, *repeats, *(n + 1 for n in repeats), count})):
            part = Events._make(each[start:stop] for each in events)
            own = Measures._make(each[start:stop] for each in out)
            self._take(part, edges.links[start:stop], own, window if new[start] else None)
            if admitted.updated[start]:
                self._update(admitted.records[start:stop], admitted.before[start:stop], window)
        return out

    def _update(self, payments: Records, before: NDArray[np.float32], window: int) -> None:
        if (payments["seen"] >= self.complete_from).all():
            events = Events.blank(*payments["links"].shape)
            after = moved(payments["status"], payments["amount"])
            events.set_updates(slice(None), payments, before, after)
            self._take(
                events, payments["links"].copy(), Measures.blank(0, 0, in_full=False), window
            )

    def relabel(self, edges: Records, changes: NDArray[np.int8]) -> None:
        """Take in what `EdgeIndex.relabel` returns, at once."""
        known = edges["seen"] >= self.complete_from
        edges, changes = edges.compress(known), changes[known]
        events = Events.blank(*edges["links"].shape)
        events.set_labels(slice(None), edges, changes[:, 0], changes[:, 1], timeline.LABEL)
        self._take(events, edges["links"].copy(), Measures.blank(0, 0, in_full=False), NEVER)

    def labels_of(self, accounts: Keys, window: int) -> NDArray[np.int8]:
        """The labels of some accounts that are active in a window, which keeps those labels."""
        labels = self.more_stores["account_labels"].get(accounts)["label"]
        if len(labelled := np.flatnonzero(labels != UNLABELLED)):
            self.label_accounts(accounts[labelled], labels[labelled], window)
        return labels

    def label_accounts(self, accounts: Keys, labels: NDArray[np.int8], window: int) -> None:
        table = self.more_stores["account_labels"]
        records = table.get(accounts)
        records["label"], records["seen"] = labels, np.maximum(records["seen"], window)
        table.put(records)

    def _payments(self, window: Window, graph: WindowGraph) -> Payments:
        names, edges = self.config.edge_features, window.edges
        if self.complete_from != NEVER:
            graph = graph.with_labels_from(self.complete_from)
        category = _first(buckets(edges, len(names.categories)))
        return Payments(graph, link_keys(edges, names.links), category)

    def _label_accounts(self, graph: WindowGraph, window: int) -> None:
        self.labels_of(graph.keys, window)
        self.label_accounts(graph.labels.accounts, graph.labels.account_labels, window)

    def _take(self, events: Events, links: Keys, out: Measures, window: int | None) -> None:
        """Take the memory through events, and keep the changes if they are of a `window`."""
        tables, axis = self._tables, self.config.axis
        memory = tables.gather(_NO_NODES, events, links, two_hops=2 * len(out.walks))
        timeline.run(memory, events, out, axis.day, axis.second)
        if window is not None:
            tables.store(memory, events, window)


def _first(categories: NDArray[np.int8]) -> NDArray[np.int8]:
    """The bucket of each edge's first category."""
    return categories[:, 0] if categories.shape[1] else np.full(len(categories), NO_BUCKET, np.int8)
