"""Any source as PyTorch Geometric snapshots, for people's own models."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from ...models.core.pyg import Data
from ...models.core.scaling import signed_log1p
from ...models.core.snapshot import GraphSnapshot
from ...streams.datasets.catalog import open_source, users_file
from ..config.reading import merge, to_config
from ..labels.maturity import Maturity
from ..runtime.sources.guessing import Hints, guess
from ..runtime.sources.reading import open_file_source
from .evaluation.link_examples import link_examples, node_names
from .examples import replay_snapshots
from .sources import RecordedTrainingSource, ground_truth, with_delay_of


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
