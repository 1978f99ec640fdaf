"""Renames accounts and links in snapshots of history, which know them only by keys.

A key is the hash of an id, or of several keys. So this works out every key that a state component
derives from an id, and the one that it would derive from the pseudonym. A snapshot with each
replaced is the one that the stream would have made if the pseudonym had always been the id.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ...streams.records import columns
from ...streams.windowing.spec import NEVER
from ..archive.commit import StateSnapshot
from ..archive.parties import with_ids
from ..archive.runs import open_table
from ..archive.store import Store
from ..config.history import HistoryConfig
from ..state.aggregates.component import component_named
from ..state.aggregates.inputs import read_inputs
from ..state.aggregates.store import value_keys
from ..state.catalog import new_table
from ..state.edge_index import EdgeIndex
from ..state.keys import Keys, combine, hash_ids
from ..state.links import NO_LINK, link_keys_of, name_keys
from ..state.memory.records import partly_known
from ..state.record_table import RecordTable
from ..state.storage.budget import Budget
from ..state.storage.folder import Folder
from ..state.storage.pointers import SEEN
from ..state.storage.run import Run
from ..state.window_graph import WindowGraph


class KeyMap:
    """The keys that one erasure replaces.

    Args:
        pseudonyms: The pseudonym of each id.
        edges: All archived edges that involve the ids, with the pseudonyms in their place.
    """

    def __init__(
        self, pseudonyms: Mapping[str, str], edges: pa.Table, config: HistoryConfig
    ) -> None:
        self._config, self._replayed_from = config, None
        edges = edges.set_column(0, "id", pa.array(np.arange(len(edges))).cast(pa.string()))
        self._edges = with_ids(edges, {name: id for id, name in pseudonyms.items()}), edges
        self._hashes = [
            hash_ids(pa.array(list(each), pa.string()))
            for each in (pseudonyms, pseudonyms.values())
        ]
        self._own = [self._with_links(each) for each in self._hashes]
        roots = partly_known(self._hashes[0]), self._hashes[1]
        # `combine` of one key gives that of its receiving side, and of its group in an aggregate.
        self._old, self._new = (
            np.concatenate([own, combine(own), root, *self._of_edges(rows)])
            for own, root, rows in zip(self._own, roots, self._edges, strict=True)
        )

    def add_pairs_in(self, store: Store, base: StateSnapshot) -> None:
        """Add the pairs whose edges retention has removed, by trying each account of the base.

        Records that had expired by then may be of accounts that are gone, so `renamed` drops them.
        """
        self._replayed_from = base.first_open

        def tables(*names: str) -> list[RecordTable]:
            return [open_table(store, base, name, self._config) for name in names]

        pairs, accounts = tables("pairs", "memory.pairs"), tables("accounts", "memory")
        keys = (part["key"].copy() for table in accounts for part in table.records())
        others = np.unique(np.concatenate([self._own[0], *keys]))
        renamed = _replaced(others, *_sorted(*self._own))
        for old, new in zip(*self._own, strict=True):
            ends = [np.full(len(others), old), others], [np.full(len(others), new), renamed]
            for step in (1, -1):
                before, after = (combine(*each[::step]) for each in ends)
                found = np.any([table.get(before)["seen"] != NEVER for table in pairs], axis=0)
                self._old, self._new = (
                    np.append(self._old, before[found]),
                    np.append(self._new, after[found]),
                )

    def renamed(self, run: Run, name: str) -> tuple[RecordTable | None, int]:
        """A run of the table `name` with the ids' keys replaced, and the number of those.

        The table is None if the run may stay as it is.
        """
        saved, table = new_table(name, self._config), new_table(name, self._config)
        saved.restore([run])
        table.restore([run])
        if self._replayed_from is not None:
            table.advance(self._replayed_from - 1)
        old, new = [self._old], [self._new]
        if aggregate := component_named(name):
            definition = aggregate.definition
            groups = [read_inputs(definition, rows, _graph_of(rows)).group for rows in self._edges]
            old, new = [*old, groups[0]], [*new, groups[1]]
            for part in saved.rows() if definition.how == "distinct" else ():
                before, after = value_keys(part, *self._hashes)
                old, new = [*old, before], [*new, after]
        pairs = _sorted(np.concatenate(old), np.concatenate(new))
        budget, count = Budget(self._config.memory, Folder(self._config.folder)), 0
        has_expired = False
        for rows in saved.rows():
            budget.enforce([table], wait=True)
            # No word but a key is one of the old keys, except by a chance of 2⁻⁶⁴.
            renamed = _replaced(rows.view(np.uint64), *pairs).view(np.int64)
            changed = renamed != rows
            count, changed = count + int(changed.sum()), changed.any(axis=1)
            has_expired |= bool((rows[:, SEEN] < table.oldest).any())
            rows[:, SEEN] = NEVER  # which deletes a row
            table.put_rows(np.concatenate([rows[changed], renamed[changed]]))
        return table if count or has_expired else None, count

    def _with_links(self, hashes: Keys) -> Keys:
        """Each id's key as an account, then as each kind of link."""
        names = name_keys(self._config.edge_features.links)
        as_links = np.repeat(hashes[:, None], len(names), axis=1)
        return np.append(hashes, link_keys_of(as_links, np.zeros(as_links.shape, bool), names))

    def _of_edges(self, edges: pa.Table) -> list[Keys]:
        """Each edge's digest, its pair of accounts, and the pairs of its payer with its links."""
        records = EdgeIndex(self._config).deduplicate(edges, 0, NEVER).records
        src, links = records["src"], records["links"]
        with_links = combine(np.broadcast_to(src[:, None], links.shape), links)
        return [records["digest"], combine(src, records["dst"]), with_links[links != NO_LINK]]


def _graph_of(edges: pa.Table) -> WindowGraph:
    return WindowGraph.of(
        src_keys=hash_ids(edges["src"]),
        dst_keys=hash_ids(edges["dst"]),
        time=columns.array(edges, "time"),
        amount=columns.array(edges, "amount"),
        described_keys=np.empty(0, np.uint64),
    )


def _sorted(old: Keys, new: Keys) -> tuple[Keys, Keys]:
    old, first = np.unique(old, return_index=True)
    return old, new[first]


def _positions(keys: Keys, ordered: Keys) -> Any:
    """Where each key is among some sorted ones, or −1."""
    if not len(ordered):
        return np.full(len(keys), -1)
    positions = np.searchsorted(ordered, keys).clip(max=len(ordered) - 1)
    return np.where(ordered[positions] == keys, positions, -1)


def _replaced(keys: Keys, old: Keys, new: Keys) -> Keys:
    positions = _positions(keys, old)
    return np.where(positions >= 0, new[positions], keys)
