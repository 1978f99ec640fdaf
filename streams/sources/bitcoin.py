"""Bitcoin-OTC: traders' ratings of each other (Kumar et al., 2016), as published by SNAP."""

import numpy as np

from .. import columns
from ..times import SECOND, TimeAxis
from .files import CsvFile, locate
from .recording import Recording

_FILE = "soc-sign-bitcoinotc.csv"
_SNAP = "https://snap.stanford.edu/data"
_WINDOW_S = 1_200_000


def read_bitcoin_otc() -> Recording:
    """Each rating is an edge, illicit if negative.

    The rating is the label, so it does not travel in the edge: it is known one window later.
    """
    [path] = locate(
        "bitcoin-otc", {_FILE: f"{_SNAP}/{_FILE}.gz"}, f"{_SNAP}/soc-sign-bitcoin-otc.html"
    )
    file = CsvFile(path, ["source", "target", "rating", "time"])
    ids = np.arange(1, len(file) + 1)
    time = np.rint(file.numbers("time") * SECOND).astype(np.int64)
    return Recording(
        "bitcoin-otc",
        edges=columns.build(
            "edges", id=ids, src=file.ids("source"), dst=file.ids("target"), time=time
        ),
        labels=columns.build(
            "labels",
            kind=["edge"] * len(file),
            id=ids,
            label=file.integers("rating") < 0,
            known_at=time + _WINDOW_S * SECOND,
        ),
        preset={
            "window": {
                "length": f"{_WINDOW_S}s",
                "origin": TimeAxis().spell(np.sort(time)[:1])[0] if len(time) else None,
            },
            # Longer than the whole dataset: traders come back after years.
            "history": {"label_horizon": "2000d", "evict_after": "2000d"},
            "train": {"split": "70/10"},
        },
    )
