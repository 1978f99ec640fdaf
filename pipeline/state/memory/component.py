"""The graph memory as a state component."""

import numpy as np

from ....models.core.snapshot import UNLABELLED
from ....streams.windowing.spec import NEVER
from ....streams.windowing.windower import Window
from ...config.history import HistoryConfig
from ..categories import NO_BUCKET, buckets
from ..component import StateComponent
from ..label_changes import LabelChanges
from ..links import link_keys
from ..list_table import ListTable
from ..record_table import Records, RecordTable, copy_of
from ..window_graph import WindowGraph
from . import records
from .view import MemoryView, Payments, Tables


class GraphMemory(StateComponent[MemoryView]):
    """The graph of the stream's past, bounded for each account. `records` defines its tables.

    It follows event time within a window, so it takes labels from the graph's `labels`, each at
    its own `known_at`. A record that has had no payment for `history.evict_after` is forgotten.
    """

    name = "memory"
    reads_label_events = True
    store: RecordTable

    def __init__(self, config: HistoryConfig) -> None:
        super().__init__(config)
        lifetime = config.evict_after
        self.more_stores = {
            "pairs": RecordTable(lifetime, **records.PAIR_FIELDS),
            "counterparties": ListTable(lifetime, records.COUNTERPARTY, records.COUNTERPARTIES, 2),
            "receipts": ListTable(lifetime, records.RECEIPT, records.RECEIPTS, 4),
            "link_users": ListTable(lifetime, records.LINK_USER, records.LINK_USERS, 4),
            "account_labels": RecordTable(lifetime, label=np.int8(UNLABELLED)),
        }

    def new_store(self) -> RecordTable:
        return RecordTable(self.config.evict_after, **records.ACTIVITY_FIELDS)

    def apply_labels(self, changes: LabelChanges) -> None:
        """Do nothing: `update` applies the same labels, each in its turn."""

    def read(self, window: Window, graph: WindowGraph) -> MemoryView:
        names, edges, axis = self.config.edge_features, window.edges, self.config.axis
        category = np.full(len(edges), NO_BUCKET, np.int8)
        if names.categories:
            category = buckets(edges, len(names.categories))[:, 0]
        if self.complete_from != NEVER:
            graph = graph.with_labels_from(self.complete_from)
        payments = Payments(graph, link_keys(edges, names.links), category)
        tables = Tables(self.store.get, **{k: each.get for k, each in self.more_stores.items()})
        return MemoryView.gather(tables, payments, axis.day, axis.second)

    def update(self, window: Window, graph: WindowGraph, view: MemoryView) -> None:
        after, payments, stores = view.after(), view.events.payments, self.more_stores
        links = view.events.payment_links[view.events.payment_links["activity"] >= 0]
        ends = np.concatenate([payments["payer"], payments["payee"]])
        accounts = len(after.activity) - len(after.link_users)

        def stamped(changed: Records, *paid: np.ndarray | slice) -> Records:
            """Only a payment delays a record's eviction, and only a payment makes a record."""
            for rows in paid:
                changed["seen"][rows] = changed["seen"][rows].clip(min=window.index)
            known = changed["seen"] != NEVER
            return changed if known.all() else changed.compress(known)

        self.store.put(stamped(copy_of(after.activity), ends, links["activity"]))
        stores["pairs"].put(stamped(copy_of(after.pairs), payments["pair"], links["pair"]))
        counterparties = view.by_key(after.counterparties[: 2 * accounts])
        stores["counterparties"].put(stamped(counterparties, 2 * ends, 2 * ends + 1))
        stores["receipts"].put(
            stamped(after.receipts.take(np.unique(payments["payee"])), slice(None))
        )
        stores["link_users"].put(stamped(copy_of(after.link_users), links["users"]))
        self._store_account_labels(graph, view, window.index)

    def _store_account_labels(self, graph: WindowGraph, view: MemoryView, window: int) -> None:
        """A label is kept for as long as its account is active."""
        table = self.more_stores["account_labels"]
        changed = table.get(graph.labels.accounts)
        changed["label"] = graph.labels.account_labels
        active = view.account_labels[: len(graph.keys)]
        for labels in (changed, active.compress(active["label"] != UNLABELLED)):
            labels["seen"] = window
            table.put(labels)
