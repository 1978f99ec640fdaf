"""A source as examples for link prediction: each window, with the links of the next."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ....models.core.snapshot import GraphSnapshot, LinkExample
from ....streams.datasets.source import Source
from ....streams.records import columns
from ....streams.records.columns import FeatureNames
from ....streams.windowing.windower import Window, Windower
from ...config.config import Config
from ...features.catalog import FEATURE_SETS
from ...scoring.history import History
from ...state.keys import hash_ids


def node_names(source: Source) -> pa.Array:
    """In the order in which they first appear, so those seen so far are always 0 to N − 1."""
    edges = pa.concat_tables(rows.select(["src", "dst"]) for rows in source.rows("edges"))
    ends = pa.concat_arrays([edges[end].combine_chunks() for end in ("src", "dst")])
    return pc.unique(ends.take(np.arange(len(ends)).reshape(2, -1).T.ravel()))


def link_examples(source: Source, config: Config) -> Iterator[tuple[int, int, LinkExample]]:
    """For each window with edges: its index, the next one's, and the example for that next one."""
    names = node_names(source)
    history_config = replace(
        config.history_config, node_features=FeatureNames()
    )  # links are told from the graph
    # Set 2 describes an edge that exists. To rank all pairs, `_Contacts` takes its memory's place.
    has_history = config.history.features != "paper"
    feature_set = FEATURE_SETS["v1" if has_history else "paper"](history_config, "node")
    history, contacts = (
        History(history_config, "node", feature_set.state_names),
        _Contacts(len(names), history_config.half_lives),
    )

    def numbered(window: Window) -> NDArray[np.int64]:
        return np.stack(
            [pc.index_in(window.edges[end], names).to_numpy() for end in ("src", "dst")]
        ).astype(np.int64)

    seen = 0
    windows = ((each, numbered(each)) for each in source.windows(config.spec) if len(each.edges))
    for (window, edge_index), (following, next_edge_index) in pairwise(windows):
        seen = max(seen, int(edge_index.max()) + 1)
        context = history.advance(
            replace(window, nodes=_mention(names[:seen], window, config))
        ).context
        by_key = feature_set.compute(context)
        x = by_key.x[np.searchsorted(context.graph.keys, hash_ids(names[:seen]))]
        snapshot = GraphSnapshot(
            x, edge_index, np.empty((len(window.edges), 0), np.float32), by_key.gap
        )

        if has_history:
            contacts.add(edge_index, window.index)
        links = contacts.unpack(np.unique(contacts.pack(next_edge_index)))
        pairs, pair_attr = contacts.describe()
        example = LinkExample(snapshot, pairs, pair_attr, links, all_nodes=len(names))
        yield window.index, following.index, example


def _mention(names: pa.Array, window: Window, config: Config) -> pa.Table:
    """Node records that make history describe idle nodes too."""
    time = np.full(len(names), config.spec.start(window.index))
    return Windower(config.spec).place("nodes", columns.build("nodes", id=names, time=time))


class _Contacts:
    """Every undirected pair that has been linked, with decayed counts of its past.

    Unlike history's pairs, these can be listed, which link prediction needs and a stream does not.
    """

    def __init__(self, nodes: int, half_lives: tuple[float, ...]) -> None:
        self._nodes = nodes
        self._half_lives = np.array([0.01, *half_lives])  # the first keeps only the latest window
        self._codes = np.empty(0, np.int64)
        # Messages from the lower node, those from the higher, and windows with any.
        self._sums = np.empty((0, 3, len(self._half_lives)))
        self._first, self._last = np.empty(0), np.empty(0)
        self._window = 0

    def pack(self, edge_index: NDArray[np.int64]) -> NDArray[np.int64]:
        """A code for the pair of each edge that is not a loop."""
        low, high = np.sort(edge_index, axis=0)
        return (low * self._nodes + high)[low != high]

    def unpack(self, codes: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.stack(np.divmod(codes, self._nodes))

    def add(self, edge_index: NDArray[np.int64], window: int) -> None:
        src, dst = edge_index
        codes, place = np.unique(
            np.concatenate([self._codes, self.pack(edge_index)]), return_inverse=True
        )
        old, new = np.split(place, [len(self._codes)])
        sums = np.zeros((len(codes), *self._sums.shape[1:]))
        sums[old] = self._sums * np.exp2(-max(window - self._window, 0) / self._half_lives)
        np.add.at(sums, (new, (src > dst)[src != dst].astype(int)), 1)
        sums[new, 2] += 1
        first, last = np.full((2, len(codes)), float(window))
        first[old], last[old] = self._first, self._last
        last[new] = window
        self._codes, self._sums, self._first, self._last, self._window = (
            codes,
            sums,
            first,
            last,
            window,
        )

    def describe(self) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        if not len(self._codes):
            return self.unpack(self._codes), np.empty((0, 0), np.float32)
        one_way, other_way, windows = self._sums.transpose(1, 0, 2)
        ages = self._window - np.stack([self._first, self._last], axis=1)
        features = np.hstack([one_way + other_way, np.minimum(one_way, other_way), windows, ages])
        return self.unpack(self._codes), features.astype(np.float32)
