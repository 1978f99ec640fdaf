"""The other datasets of the DEFT paper, which have no fraud.

AS-733 has daily graphs of the Internet's autonomous systems (Leskovec et al., 2005), and Reddit the
hyperlinks between subreddits (Kumar et al., 2018), both from SNAP. Brain has tissue cubes, linked
at each step where their activity is alike (Xu et al., 2019). SBM is a drifting stochastic block
model of the paper's size: 4.87 million edges in 50 steps. UCI has messages among students (Opsahl
and Panzarasa, 2009), from KONECT.
"""

import zipfile
import zlib
from itertools import islice

import numpy as np
import pyarrow as pa

from ..errors import SourceError
from ..records import DAY, columns
from .original_files import SNAP, find, locate, read_tables
from .recording import Recording, edge_labels, numbered_edges, windows_from_first

_AS_ARCHIVE = "as-733.tar.gz"
_AS_DAILY = f"as{'[0-9]' * 8}.txt"
_AS_DAYS = 100  # of 733, as in the paper


def read_as_733() -> Recording:
    """Read the first 100 daily files, packed or not. Each is a step, whatever dates are missing."""
    paths = find("as-733", _AS_DAILY)
    paths = paths or locate("as-733", {_AS_ARCHIVE: f"{SNAP}/{_AS_ARCHIVE}"}, f"{SNAP}/as-733.html")
    files = list(
        islice(read_tables(paths, ["FromNodeId", "ToNodeId"], _AS_DAILY, spaced=True), _AS_DAYS)
    )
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


_BRAIN_PUBLISHER = "the authors of STAR (Xu et al., 2019)"


def read_brain() -> Recording:
    """Read Brain.npz.

    Its `adjs` is [steps, N, N], `attmats` is [N, steps, features], and `labels` is one-hot [N,
    classes].
    """
    [path] = locate("brain", {"Brain.npz": None}, _BRAIN_PUBLISHER)
    try:
        with np.load(path, allow_pickle=False) as arrays:
            adjacency, features, one_hot = arrays["adjs"], arrays["attmats"], arrays["labels"]
        (count, steps, width), classes = features.shape, one_hot.shape[-1]
        if adjacency.shape != (steps, count, count) or one_hot.shape != (count, classes):
            raise ValueError(
                f"the shapes {adjacency.shape}, {features.shape} and {one_hot.shape} disagree"
            )
        if not 2 < classes < 128 or ((one_hot != 0).sum(1) != 1).any():
            raise ValueError("labels must give each node one of 3 to 127 classes")
    except (
        OSError,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise SourceError(
            f"{path} is not the publisher's adjs, attmats and labels: {error}."
        ) from error

    time, src, dst = np.nonzero(adjacency)
    node, step = np.divmod(np.arange(count * steps), steps)
    numbers = columns.to_lists(features.reshape(count * steps, width).astype(np.float32))
    return Recording(
        "brain",
        numbered_edges(src=src, dst=dst, time=time),
        # Dated after the last step, so that no label enters history.
        columns.build(
            "labels",
            kind=pa.repeat("node", count),
            id=np.arange(count),
            label=one_hot.argmax(1),
            known_at=np.full(count, steps),
        ),
        columns.build("nodes", id=node, time=step, numbers=numbers),
        preset={
            "stream": {"task": "node"},
            "edges": {"message": {"time_unit": "step"}},
            "nodes": {"features": width},
            "history": {"label_horizon": 1},
            "train": {"split": f"{max(steps - 2, 1)}/1"},
        },
        classes=classes,
    )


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


_WITHIN, _ACROSS = 0.18, 0.015  # the chance of a link
_DRIFT = 0.01  # the share of nodes that change community in a step


def generate_sbm(nodes: int = 1_000, steps: int = 50, seed: int = 0) -> Recording:
    """Generate a graph of two communities. Each step draws its links anew, in both directions."""
    rng = np.random.default_rng(seed)
    community, links = np.arange(nodes) % 2, []
    for _ in range(steps):
        chance = np.where(community[:, None] == community, _WITHIN, _ACROSS)
        linked = np.triu(rng.random((nodes, nodes)) < chance, 1)
        links.append(np.argwhere(linked | linked.T))
        community = community ^ (rng.random(nodes) < _DRIFT)
    src, dst = np.concatenate(links).T
    return Recording(
        "sbm",
        numbered_edges(src=src, dst=dst, time=np.repeat(np.arange(steps), list(map(len, links)))),
        preset={
            "stream": {"task": "link"},
            "edges": {"message": {"time_unit": "step"}},
            "history": {"label_horizon": 1},
            "model": {"feature_dropout": 0},
            "train": {"split": f"{steps * 7 // 10}/{steps // 10}"},
        },
    )


_FILE = "out.opsahl-ucsocial"
_UCI_ARCHIVE = "download.tsv.opsahl-ucsocial.tar.bz2"
_KONECT = "http://konect.cc"


def read_uci() -> Recording:
    """Read the messages, from KONECT's archive or from its unpacked edge list."""
    paths = find("uci", _FILE) or find("uci", f"{_FILE}.gz")
    publisher = f"{_KONECT}/networks/opsahl-ucsocial"
    paths = paths or locate("uci", {_UCI_ARCHIVE: f"{_KONECT}/files/{_UCI_ARCHIVE}"}, publisher)
    names = ["sender", "receiver", "weight", "time"]
    file = next(read_tables(paths, names, f"{_FILE}*", spaced=True))
    src, dst = file.ids("sender"), file.ids("receiver")
    edges = numbered_edges(src=src, dst=dst, time=file.times("time"))
    return Recording(
        "uci",
        edges,
        preset={
            "stream": {"task": "link"},
            "window": windows_from_first(edges, "190080s"),
            "history": {"evict_after": "365d"},
            "model": {"feature_dropout": 0},
            "train": {"split": "62/9"},
        },
    )
