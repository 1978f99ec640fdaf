"""Bitcoin-OTC and Bitcoin-Alpha: traders' ratings of each other (Kumar et al., 2016), from SNAP."""

from typing import Literal

from ..records.times import SECOND
from .original_files import SNAP, locate
from .published_table import read_tables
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
