"""The state component for accounts: their decayed counts, own features and own labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...streams.records import columns
from ...streams.windowing import NEVER, Window
from ..config import HistoryConfig
from .categories import NO_BUCKET, buckets
from .component import StateComponent, Transaction
from .decayed_counters import DecayedCounters
from .keys import Keys, hash_id, hash_ids, last_of_each
from .label_changes import LABEL_FIELDS, LabelChanges
from .record_table import Records, RecordTable, copy_of
from .window_graph import Selection, WindowGraph

ACCOUNT_COUNTERS = tuple(
    f"{side}_{name}" for side in ("out", "in") for name in ("count", "amount", "illicit", "licit")
)
_FOR_EVER = 2**40  # windows


@dataclass(frozen=True, slots=True)
class AccountView:
    """The record of each node of a window's graph, with its counters decayed to that window.

    Attributes:
        confirmed: Whether each is confirmed as illicit, however long it has been idle since.
    """

    records: Records
    confirmed: NDArray[np.bool_]
    half_lives: tuple[float, ...]

    def select(self, part: Selection) -> Self:
        nodes = part.nodes
        return replace(self, records=self.records.take(nodes), confirmed=self.confirmed[nodes])

    def without(self, earlier: Sequence[Transaction], graph: WindowGraph, window: int) -> Self:
        """Only the counters are taken back, not the times at which accounts were last active."""
        records = copy_of(self.records)
        for edge in earlier:
            weights = np.exp2((edge.window - window) / np.array(self.half_lives))[:, None]
            added = {"count": 1, "amount": abs(edge.amount or 0)}
            added |= {"illicit": edge.label == 1, "licit": edge.label == 0}
            for side, account in (("out_", edge.src), ("in_", edge.dst)):
                counters = [added.get(name.removeprefix(side), 0) for name in ACCOUNT_COUNTERS]
                # An account that has been evicted since then started again from nothing.
                node = (graph.keys == hash_id(account)) & (records["first_window"] <= edge.window)
                records["sums"][node] -= weights * counters
        records["sums"] = records["sums"].clip(min=0)
        return replace(self, records=records)


class AccountState(StateComponent[AccountView]):
    """One record for each account that has been active within `history.evict_after`.

    Every stream keeps this component, since it also tells a repeated node record from a new one,
    and holds the labels on accounts. Besides the `ACCOUNT_COUNTERS` and a label, a record has:

    * `first_window`: the window in which the account was first seen;
    * `last_out`, `last_in`: the times of the last payment that it made, and received;
    * `described_at`, `numbers`, `buckets`: the time and the features of its latest node record.

    A confirmed mule tends to lie idle, so the store `confirmed` keeps its label for ever.
    """

    name = "accounts"
    store: DecayedCounters

    def __init__(self, config: HistoryConfig) -> None:
        super().__init__(config)
        self._confirmed = self.more_stores["confirmed"] = RecordTable(_FOR_EVER, **LABEL_FIELDS)

    def new_store(self) -> DecayedCounters:
        never, names = np.int64(NEVER), self.config.node_features
        return DecayedCounters(
            ACCOUNT_COUNTERS,
            self.config.half_lives,
            self.config.evict_after,
            first_window=never,
            last_out=never,
            last_in=never,
            described_at=never,
            numbers=np.full(len(names.numbers), np.nan, np.float32),
            buckets=np.full(len(names.categories), NO_BUCKET, np.int8),
            **LABEL_FIELDS,
        )

    def drop_repeats(self, nodes: pa.Table) -> pa.Table:
        """The node records that are dated after their accounts' records in earlier windows."""
        known = self.store.get(hash_ids(nodes["id"]))
        return nodes.filter(columns.array(nodes, "time") > known["described_at"])

    def label_accounts(self, changes: LabelChanges, window: int) -> None:
        """Store labels on accounts. A label counts as activity, so it delays eviction."""
        self.store.put(self.store.decay(changes.records, window))

    def keep_confirmations(self, changes: LabelChanges, window: int) -> None:
        """Have some stored labels outlast their records, if they confirm or end a confirmation."""
        labelled = changes.records.compress((changes.records["label"] == 1) | (changes.before == 1))
        kept = self._confirmed.get(labelled["key"])
        kept["label"], kept["known_at"] = labelled["label"], labelled["known_at"]
        kept["seen"] = window
        self._confirmed.put(kept)

    def with_labels(self, keys: Keys) -> Records:
        """The accounts' records, each with the label that holds even if it has been evicted."""
        records, kept = self.store.get(keys), self._confirmed.get(keys)
        evicted = kept["known_at"] > records["known_at"]
        for name in LABEL_FIELDS:
            records[name][evicted] = kept[name][evicted]
        return records

    def are_confirmed(self, keys: Keys, labels: NDArray[np.int8]) -> NDArray[np.bool_]:
        """Which accounts are confirmed, given the `labels` that have not been evicted."""
        return (labels == 1) | (self._confirmed.get(keys)["label"] == 1)

    def apply_labels(self, changes: LabelChanges) -> None:
        edges, counts = changes.records, changes.count_changes()
        for side, end in (("out", "src"), ("in", "dst")):
            by_side = {f"{side}_{name}": change for name, change in counts.items()}
            self.store.amend(edges[end], edges["seen"], by_side)

    def read(self, window: Window, graph: WindowGraph) -> AccountView:
        """An account's own features include those that came in this window."""
        records, nodes = self.store.as_of(graph.keys, window.index), window.nodes
        latest, names = last_of_each(graph.described), self.config.node_features
        described = graph.described[latest]
        records["described_at"][described] = columns.array(nodes, "time")[latest]
        records["numbers"][described] = columns.to_matrix(nodes, len(names.numbers))[latest]
        records["buckets"][described] = buckets(nodes, len(names.categories))[latest]
        confirmed = self.are_confirmed(graph.keys, records["label"])
        return AccountView(records, confirmed, self.config.half_lives)

    def update(self, window: Window, graph: WindowGraph, view: AccountView) -> None:
        records = copy_of(view.records)
        for side, node in (("out", graph.src), ("in", graph.dst)):
            self.store.add(records, f"{side}_count", graph.total(node))
            self.store.add(records, f"{side}_amount", graph.total(node, graph.magnitude))
            np.maximum.at(records[f"last_{side}"], node, graph.time)
        records["first_window"][records["first_window"] == NEVER] = window.index
        self.store.put(records)
