"""Elliptic: Bitcoin transactions as nodes, their flows as edges (Weber et al., 2019)."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..records import columns
from .original_files import locate
from .published_table import PublishedTable, read_tables
from .recording import Recording, numbered_edges

_FILES = ("elliptic_txs_features.csv", "elliptic_txs_edgelist.csv", "elliptic_txs_classes.csv")
# The publisher asks for an account, so there is nothing to download from unattended.
_PUBLISHER = "https://www.kaggle.com/datasets/ellipticco/elliptic-data-set"


def read_elliptic() -> Recording:
    """Read Elliptic, with a window for each step. A node's label is known one step later."""
    node_path, edge_path, class_path = locate("elliptic", dict.fromkeys(_FILES), _PUBLISHER)
    [nodes] = read_tables([node_path], ["txId", "step"], wide=True)
    [edges] = read_tables([edge_path], ["txId1", "txId2"])
    [classes] = read_tables([class_path], ["txId", "class"])
    ids, steps, features = nodes.ids("txId"), nodes.integers("step"), nodes.features

    def step_of(file: PublishedTable, name: str) -> NDArray[np.int64]:
        rows = pc.index_in(file.ids(name), ids)
        file.require(rows.is_valid(), name, f"a transaction of {node_path.name}")
        return steps[rows.to_numpy()]

    class_names = np.asarray(classes.text("class", "1|2|unknown", "1, 2 or unknown"))
    labels = columns.build(
        "labels",
        kind=pa.repeat("node", len(classes)),
        id=classes.ids("txId"),
        label=class_names == "1",
        known_at=step_of(classes, "txId") + 1,
    )
    return Recording(
        "elliptic",
        nodes=columns.build("nodes", id=ids, time=steps, numbers=columns.to_lists(features)),
        edges=numbered_edges(
            src=edges.ids("txId1"),
            dst=edges.ids("txId2"),
            time=np.maximum(step_of(edges, "txId1"), step_of(edges, "txId2")),
        ),
        labels=labels.filter(class_names != "unknown"),
        preset={
            "stream": {"task": "node"},
            "window": {"length": 1, "origin": 1},
            "edges": {"message": {"time_unit": "step"}},
            "nodes": {"features": features.shape[1]},
            "model": {"feature_dropout": 0},
            # Validation can stall for some ten epochs, and then improve again.
            "train": {"split": "31/5", "patience": 15},
        },
    )
