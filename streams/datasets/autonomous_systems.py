"""AS-733: daily graphs of the Internet's autonomous systems (Leskovec et al., 2005), from SNAP."""

from itertools import islice

import numpy as np
import pyarrow as pa

from .original_files import SNAP, find, locate
from .published_table import read_tables
from .recording import Recording, numbered_edges

_ARCHIVE = "as-733.tar.gz"
_DAILY = f"as{'[0-9]' * 8}.txt"
_DAYS = 100  # of 733, as in the paper


def read_as_733() -> Recording:
    """Read the first 100 daily files, packed or not. Each is a step, whatever dates are missing."""
    paths = find("as-733", _DAILY)
    paths = paths or locate("as-733", {_ARCHIVE: f"{SNAP}/{_ARCHIVE}"}, f"{SNAP}/as-733.html")
    files = list(islice(read_tables(paths, ["FromNodeId", "ToNodeId"], _DAILY, spaced=True), _DAYS))
    return Recording(
        "as-733",
        numbered_edges(
            src=pa.concat_arrays([file.ids("FromNodeId") for file in files]),
            dst=pa.concat_arrays([file.ids("ToNodeId") for file in files]),
            time=np.repeat(np.arange(len(files)), [len(file) for file in files]),
        ),
        preset={
            "stream": {"task": "link"},
            "edges": {"message": {"time_unit": "step"}},
            "history": {"label_horizon": 1},
            "model": {"feature_dropout": 0},
            "train": {"split": "70/10"},
        },
    )
