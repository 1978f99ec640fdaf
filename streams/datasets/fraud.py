"""The published datasets that have labels of fraud.

Bitcoin-OTC and Bitcoin-Alpha are traders' ratings of each other (Kumar et al., 2016), from SNAP.
Elliptic has Bitcoin transactions as nodes and their flows as edges (Weber et al., 2019). The Fraud
Detection Handbook has simulated card payments (Le Borgne et al., 2022).
"""

from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ..errors import SourceError
from ..records import DAY, MAX_MAGNITUDE, SECOND, columns
from .original_files import SNAP, PublishedTable, locate, read_tables
from .recording import Recording, edge_labels, numbered_edges, windows_from_first

_WINDOW_S = 1_200_000


def read_bitcoin(market: Literal["otc", "alpha"]) -> Recording:
    """Read one market. Each rating is an edge, which is illicit if the rating is negative.

    The rating is the label, so it does not travel in the edge: it is known one window later.
    """
    dataset, name = f"bitcoin-{market}", f"soc-sign-bitcoin{market}.csv"
    paths = locate(dataset, {name: f"{SNAP}/{name}.gz"}, f"{SNAP}/soc-sign-{dataset}.html")
    [file] = read_tables(paths, ["source", "target", "rating", "time"])
    edges = numbered_edges(src=file.ids("source"), dst=file.ids("target"), time=file.times("time"))
    return Recording(
        dataset,
        edges,
        edge_labels(edges, file.integers("rating") < 0, _WINDOW_S * SECOND),
        preset={
            "window": windows_from_first(edges, f"{_WINDOW_S}s"),
            # Longer than the whole dataset: traders come back after years.
            "history": {"label_horizon": "2000d", "evict_after": "2000d"},
            "train": {"split": "70/10"},
        },
    )


_FILES = ("elliptic_txs_features.csv", "elliptic_txs_edgelist.csv", "elliptic_txs_classes.csv")
# The publisher asks for an account, so there is nothing to download from unattended.
_ELLIPTIC_PUBLISHER = "https://www.kaggle.com/datasets/ellipticco/elliptic-data-set"


def read_elliptic() -> Recording:
    """Read Elliptic, with a window for each step. A node's label is known one step later."""
    node_path, edge_path, class_path = locate(
        "elliptic", dict.fromkeys(_FILES), _ELLIPTIC_PUBLISHER
    )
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


# The dataset's daily files are pickles, which deftstream never opens: they can run code.
_HANDBOOK_PUBLISHER = (
    "https://github.com/Fraud-Detection-Handbook/simulated-data-raw (merge its daily files)"
)
_COLUMNS = {
    "TX_DATETIME": pa.timestamp("us"),
    "CUSTOMER_ID": pa.string(),
    "TERMINAL_ID": pa.string(),
    "TX_AMOUNT": pa.float64(),
    "TX_FRAUD": pa.int8(),
}


def read_handbook() -> Recording:
    """Read the payments, as edges from customers to terminals with labels known 7 days later."""
    [path] = locate("fraud-handbook", {"transactions.parquet": None}, _HANDBOOK_PUBLISHER)
    rows = _read(path)
    # The two kinds of id overlap, and name different things.
    src, dst = (
        pc.utf8_replace_slice(rows[f"{kind.upper()}_ID"], 0, 0, f"{kind}:")
        for kind in ("customer", "terminal")
    )
    edges = numbered_edges(src=src, dst=dst, time=rows["TX_DATETIME"], amount=rows["TX_AMOUNT"])
    return Recording(
        "fraud-handbook",
        edges,
        edge_labels(edges, columns.array(rows, "TX_FRAUD") == 1, 7 * DAY),
        preset={
            "window": {"length": "1d", "origin": "2018-04-01T00:00:00Z"},
            "train": {"split": "110/25"},
        },
    )


def _read(path: Path) -> pa.Table:
    try:
        if missing := [name for name in _COLUMNS if name not in pq.read_schema(path).names]:
            raise SourceError(f"{path} lacks the columns {', '.join(missing)}.")
        rows = pq.read_table(path, columns=list(_COLUMNS)).cast(pa.schema(_COLUMNS))
    except (OSError, pa.ArrowException) as error:
        raise SourceError(f"{path} cannot be read as the handbook's payments: {error}") from error
    valid = {name: np.asarray(rows[name].is_valid()) for name in _COLUMNS}
    valid["TX_AMOUNT"] = np.abs(columns.array(rows, "TX_AMOUNT")) <= MAX_MAGNITUDE
    valid["TX_FRAUD"] = np.isin(columns.array(rows, "TX_FRAUD"), (0, 1))
    for name, each in valid.items():
        if not each.all():
            row = int(each.argmin())
            raise SourceError(f"{path}, row {row + 1}: {name} cannot be {rows[name][row]}.")
    return rows
