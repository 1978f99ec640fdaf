"""Any source as examples for link prediction, or as PyTorch Geometric snapshots."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray

from ....models.core import Data, GraphSnapshot, LinkExample, signed_log1p
from ....streams.datasets import open_source, users_file
from ....streams.records import FeatureNames, columns
from ....streams.windowing import Source, Window, Windower
from ...config import Config, merge, to_config
from ...engine import History
from ...features import FEATURE_SETS
from ...labels import Maturity
from ...sources import Hints, guess, open_file_source
from ...state import hash_ids
from .examples import replay_snapshots
from .sources import RecordedTrainingSource, ground_truth, with_delay_of


def node_names(source: Source) -> pa.Array:
    """The nodes' ids, as they first appear, so that those seen so far are always 0 to N − 1."""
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
    history = History(history_config, "node", feature_set.state_names)
    contacts = _Contacts(len(names), history_config.half_lives)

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
        self._codes = codes
        self._sums = sums
        self._first = first
        self._last = last
        self._window = window

    def describe(self) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        if not len(self._codes):
            return self.unpack(self._codes), np.empty((0, 0), np.float32)
        one_way, other_way, windows = self._sums.transpose(1, 0, 2)
        ages = self._window - np.stack([self._first, self._last], axis=1)
        features = np.hstack([one_way + other_way, np.minimum(one_way, other_way), windows, ages])
        return self.unpack(self._codes), features.astype(np.float32)


def snapshots(source: str, *, features: Literal["history", "paper"] = "history") -> Iterator[Data]:
    """The windows of `source` that hold anything, in order, under a dataset's preset or what
    `init` would guess of a file.

    Each `Data` has:

    * `x`, `edge_index` and `edge_attr`, over the window's own nodes. The features are those of
      feature set 1, or the paper's, as `sign(v)·log(1 + |v|)`, with 0 for a missing one.
    * `y`: the label of each edge or node, or −1 if it has none or it is among the features.
    * `node_id`, a list of strings; `window`; and `gap`, the windows since the last snapshot.

    A source for link prediction has every node seen so far, and instead of `y` the next window's
    `links` [2, L], in which nodes that are yet to be seen are numbered from `num_nodes` on.
    """
    chosen = {"history": {"features": "v1" if features == "history" else features}}
    if path := users_file(source):
        config = to_config(merge(guess(path, Hints(normalise_ids=False)).settings, chosen), source)
        recording = open_file_source(path, config)
    else:
        recording = open_source(source)
        config = to_config(merge(recording.preset, chosen), source)

    def for_links() -> Iterator[Data]:
        names = node_names(recording).to_pylist()
        for window, _, example in link_examples(recording, config):
            yield _data(
                example.snapshot, window, names[: len(example.snapshot.x)], links=example.links
            )

    def for_labels() -> Iterator[Data]:
        windows = RecordedTrainingSource(recording, config.spec)
        truth = ground_truth(windows, config, Maturity.of(with_delay_of(windows, config)))
        for context, snapshot in replay_snapshots(windows, config, windows.span.stop):
            names = context.node_rows()["id"].to_pylist()
            labels = truth.example(context, snapshot).y
            yield _data(snapshot, context.window.index, names, y=labels)

    return for_links() if config.stream.task == "link" else for_labels()


def _data(
    snapshot: GraphSnapshot, window: int, names: list[str | None], **targets: NDArray[np.integer]
) -> Data:
    x, edge_attr = (
        signed_log1p(torch.from_numpy(each)).nan_to_num(0)
        for each in (snapshot.x, snapshot.edge_attr)
    )
    data = Data(
        x,
        torch.from_numpy(snapshot.edge_index),
        edge_attr,
        window=window,
        gap=snapshot.gap,
        node_id=names,
    )
    for name, values in targets.items():
        data[name] = torch.from_numpy(values).long()
    return data
