"""Moves history on by one window. Nothing here does I/O or reads a clock."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.records import columns
from ...streams.windowing.spec import NEVER
from ...streams.windowing.windower import Window
from ..config.history import HistoryConfig
from ..labels.precedence import LABEL_FIELDS, LabelChanges, revise
from ..state.categories import NO_BUCKET, buckets
from ..state.decayed_counters import DecayedCounters
from ..state.edge_index import EdgeIndex, awaited_labels
from ..state.keys import combine, hash_ids, last_of_each
from ..state.record_table import Records, RecordTable, copy_of
from ..state.window_graph import WindowGraph

PAIR_COUNTERS = ("count", "illicit", "licit")
ACCOUNT_COUNTERS = tuple(
    f"{side}_{name}" for side in ("out", "in") for name in ("count", "amount", "illicit", "licit")
)


@dataclass(frozen=True, slots=True)
class WindowContext:
    """A window without its repeats, and what was known of its accounts and pairs before it."""

    window: Window
    graph: WindowGraph
    accounts: Records
    pairs: Records
    reverse_pairs: Records
    applied: pa.Table  # the labels that entered history, each with its `applied_window`
    duplicates: int
    conflicts: pa.Table  # edges that reuse an id with other content


class History:
    def __init__(self, rules: HistoryConfig) -> None:
        self.rules = rules
        never, names = np.int64(NEVER), rules.node_features
        self._ledger = EdgeIndex(rules)
        self._pairs = DecayedCounters(
            PAIR_COUNTERS, [max(rules.half_lives)], rules.evict_after, last=never
        )
        self._accounts = DecayedCounters(
            ACCOUNT_COUNTERS,
            rules.half_lives,
            rules.evict_after,
            first_window=never,
            last_out=never,
            last_in=never,
            described_at=never,
            numbers=np.full(len(names.numbers), np.nan, np.float32),
            buckets=np.full(len(names.categories), NO_BUCKET, np.int8),
            **LABEL_FIELDS,
        )

    @property
    def tables(self) -> dict[str, RecordTable]:
        """All that history holds."""
        accounts, pairs = self._accounts.table, self._pairs.table
        return {"accounts": accounts, "pairs": pairs, "ledger": self._ledger.table}

    @property
    def size(self) -> int:
        return sum(table.size for table in self.tables.values())

    def fork(self) -> "History":
        """A copy to try things on, which is good until this history next advances."""
        shared = {id(table): table.fork() for table in self.tables.values()}
        return deepcopy(self, shared | {id(self.rules): self.rules})

    def advance(self, window: Window) -> WindowContext:
        """Apply the window's labels, look up its accounts, and only then add its own edges."""
        index = window.index
        for table in self.tables.values():
            table.advance(index)
        on_edges = pc.field("kind") == "edge"
        applied = [
            self._label_edges(self._ledger.label(window.labels.filter(on_edges), index), index),
            self._label_nodes(window.labels.filter(~on_edges), index),
        ]

        admitted, nodes = self._ledger.admit(window.edges, index), self._fresh(window.nodes)
        graph = WindowGraph.of(
            admitted.edges, admitted.records["src"], admitted.records["dst"], hash_ids(nodes["id"])
        )
        accounts = self._accounts.as_of(graph.keys, index)
        self._describe(accounts, graph, nodes)
        pairs = self._pairs.as_of(graph.pair_keys(), index)
        reverse_pairs = self._pairs.as_of(graph.pair_keys(reverse=True), index)

        self._count(graph, copy_of(accounts), copy_of(pairs), index)
        # An edge's label never informs its own window.
        applied.append(self._label_edges(awaited_labels(admitted), index + 1))
        return WindowContext(
            Window(index, admitted.edges, nodes, window.labels),
            graph,
            accounts,
            pairs,
            reverse_pairs,
            pa.concat_tables(applied),
            admitted.duplicates + len(window.nodes) - len(nodes),
            admitted.conflicts,
        )

    def _label_edges(self, revision: LabelChanges, applied_window: int) -> pa.Table:
        edges, before = revision.records, revision.before
        if len(edges):
            change = {
                name: (edges["label"] == label).astype(np.float32) - (before == label)
                for name, label in (("illicit", 1), ("licit", 0))
            }
            self._pairs.amend(combine(edges["src"], edges["dst"]), edges["seen"], change)
            for side, end in (("out", "src"), ("in", "dst")):
                by_side = {f"{side}_{name}": each for name, each in change.items()}
                self._accounts.amend(edges[end], edges["seen"], by_side)
        return _applied(revision.labels, applied_window)

    def _label_nodes(self, labels: pa.Table, window: int) -> pa.Table:
        revision = revise(self._accounts.table, labels)
        self._accounts.table.put(self._accounts.decay(revision.records, window))
        return _applied(revision.labels, window)

    def _fresh(self, nodes: pa.Table) -> pa.Table:
        """The node records that are later than any of their nodes' in earlier windows."""
        known = self._accounts.table.get(hash_ids(nodes["id"]))
        return nodes.filter(columns.array(nodes, "time") > known["described_at"])

    def _describe(self, accounts: Records, graph: WindowGraph, nodes: pa.Table) -> None:
        last, names = last_of_each(graph.described), self.rules.node_features
        described = graph.described[last]
        accounts["described_at"][described] = columns.array(nodes, "time")[last]
        accounts["numbers"][described] = columns.to_matrix(nodes, len(names.numbers))[last]
        accounts["buckets"][described] = buckets(nodes, len(names.categories))[last]

    def _count(self, graph: WindowGraph, accounts: Records, pairs: Records, window: int) -> None:
        for side, node in (("out", graph.src), ("in", graph.dst)):
            self._accounts.add(accounts, f"{side}_count", graph.total(node))
            self._accounts.add(accounts, f"{side}_amount", graph.total(node, graph.size))
            np.maximum.at(accounts[f"last_{side}"], node, graph.time)
        accounts["first_window"][accounts["first_window"] == NEVER] = window
        self._accounts.table.put(accounts)

        self._pairs.add(pairs, "count", np.bincount(graph.pair))
        np.maximum.at(pairs["last"], graph.pair, graph.time)
        self._pairs.table.put(pairs)


def _applied(labels: pa.Table, window: int) -> pa.Table:
    applied = labels.select(["kind", "id", "label", "known_at"])
    return applied.append_column("applied_window", pa.array(np.full(len(labels), window)))
