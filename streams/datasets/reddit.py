"""Reddit: hyperlinks between subreddits (Kumar et al., 2018), from SNAP."""

import numpy as np
import pyarrow as pa

from ..records.times import DAY
from .original_files import SNAP, locate
from .published_table import read_tables
from .recording import Recording, edge_labels, numbered_edges, windows_from_first

_FILES = ("soc-redditHyperlinks-title.tsv", "soc-redditHyperlinks-body.tsv")
_COLUMNS = (
    "SOURCE_SUBREDDIT",
    "TARGET_SUBREDDIT",
    "POST_ID",
    "TIMESTAMP",
    "LINK_SENTIMENT",
    "PROPERTIES",
)


def read_reddit() -> Recording:
    """Read the links. One of sentiment −1 is the minority class, and is known one window later.

    The rows are numbered through the titles' file, then the bodies'. PROPERTIES is left out: it
    measures the sentiment of the very text from which the label was made.
    """
    addresses = {name: f"{SNAP}/{name}" for name in _FILES}
    paths = locate("reddit", addresses, f"{SNAP}/soc-RedditHyperlinks.html")
    files = list(read_tables(paths, _COLUMNS))
    src, dst = (
        pa.concat_arrays([file.text(name, r"\S{1,512}", "a subreddit") for file in files])
        for name in _COLUMNS[:2]
    )
    edges = numbered_edges(
        src=src, dst=dst, time=np.concatenate([f.times("TIMESTAMP") for f in files])
    )
    sentiment = np.concatenate([file.text("LINK_SENTIMENT", "-?1", "1 or -1") for file in files])
    return Recording(
        "reddit",
        edges,
        edge_labels(edges, sentiment == "-1", 7 * DAY),
        preset={
            "window": windows_from_first(edges, "7d"),
            "history": {"evict_after": "2000d"},
            "train": {"split": "122/18"},
        },
    )
