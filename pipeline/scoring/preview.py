"""Early scores, from windows that are still open. The engine that gives them is left as it was."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.records import columns
from ...streams.windowing.windower import Window
from ..archive.tables import SCORES
from .engine import Engine


def preview(engine: Engine, windows: Sequence[Window], offsets: Mapping[int, int]) -> pa.Table:
    """Score the edges that their partitions hold from `offsets` on, or those edges' nodes, as if
    the open `windows` closed now. Of one too large for a graph, only the newest edges count."""
    news = [_from(window.edges, offsets) for window in windows]
    while news and not len(news[-1]):
        news.pop()
    trial, scores = engine.fork(), [SCORES.empty_table()]
    names = ["id"] if engine.featuriser.task == "edge" else ["src", "dst"]
    for window, new in zip(windows, news, strict=False):
        ids = pa.concat_arrays([new[name].combine_chunks() for name in names])
        scored = trial.step(replace(window, edges=window.edges[-engine.max_edges :])).scores
        scores.append(scored.filter(pc.is_in(scored["id"], ids)))
    return pa.concat_tables(scores)


def _from(edges: pa.Table, offsets: Mapping[int, int]) -> pa.Table:
    partition, offset = (columns.array(edges, name) for name in ("partition", "offset"))
    new = np.zeros(len(edges), bool)
    for number, first in offsets.items():
        new |= (partition == number) & (offset >= first)
    return edges.filter(new)
