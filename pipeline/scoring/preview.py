"""Early scores from windows that are still open, given by a fork of the engine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.records import columns
from ...streams.windowing.windower import Window
from .engine import Engine
from .tables import SCORES


def preview(engine: Engine, windows: Sequence[Window], offsets: Mapping[int, int]) -> pa.Table:
    """Score new edges, or their nodes, as if the open windows closed now.

    Of a window that is too large for one graph, only the newest edges count.

    Args:
        engine: The live engine, which is left as it was.
        windows: The open windows, in order.
        offsets: For each partition, the offset from which its edges are new.
    """
    new_edges = [_edges_from(window.edges, offsets) for window in windows]
    while new_edges and not len(new_edges[-1]):
        new_edges.pop()
    fork, scores = engine.fork(), [SCORES.empty_table()]
    id_columns = ["id"] if engine.history.task == "edge" else ["src", "dst"]
    for window, new in zip(windows, new_edges, strict=False):
        ids = pa.concat_arrays([new[name].combine_chunks() for name in id_columns])
        newest = window.edges[-engine.scorer.max_edges :]
        scored = fork.step(replace(window, edges=newest)).scores
        scores.append(scored.filter(pc.is_in(scored["id"], ids)))
    return pa.concat_tables(scores)


def _edges_from(edges: pa.Table, offsets: Mapping[int, int]) -> pa.Table:
    partition, offset = (columns.array(edges, name) for name in ("partition", "offset"))
    new = np.zeros(len(edges), bool)
    for number, first in offsets.items():
        new |= (partition == number) & (offset >= first)
    return edges.filter(new)
