"""Brain: tissue cubes, linked at each step where their activity is alike (Xu et al., 2019)."""

import zipfile
import zlib

import numpy as np
import pyarrow as pa

from ..errors import SourceError
from ..records import columns
from .original_files import locate
from .recording import Recording, numbered_edges

_PUBLISHER = "the authors of STAR (Xu et al., 2019)"


def read_brain() -> Recording:
    """Read Brain.npz.

    Its `adjs` is [steps, N, N], `attmats` is [N, steps, features], and `labels` is one-hot [N,
    classes].
    """
    [path] = locate("brain", {"Brain.npz": None}, _PUBLISHER)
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
