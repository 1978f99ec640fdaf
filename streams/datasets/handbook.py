"""The simulated card payments of the Fraud Detection Handbook (Le Borgne et al., 2022)."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..errors import SourceError
from ..records import columns
from ..records.limits import MAX_MAGNITUDE
from ..records.times import DAY
from .original_files import locate
from .recording import Recording, edge_labels, numbered_edges

# The dataset's daily files are pickles, which deftstream never opens: they can run code.
_PUBLISHER = (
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
    [path] = locate("fraud-handbook", {"transactions.parquet": None}, _PUBLISHER)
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
