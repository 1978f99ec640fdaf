"""Previews: early scores of the edges whose windows are still open."""

from collections.abc import Mapping, Sequence
from copy import copy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.records import INPUTS, columns
from ...streams.windowing import Window, in_window_order
from .active_models import ServedModel
from .engine import Engine
from .tables import SCORES


def preview(engine: Engine, windows: Sequence[Window], offsets: Mapping[int, int]) -> pa.Table:
    """Score new edges with the champion's arrival model, from all the open windows so far.

    A champion that has none scores each open window alone, as if that closed now. Of more edges
    than one graph may have, only the newest count.

    Args:
        engine: The live engine, which is left as it was.
        windows: The open windows, in order.
        offsets: For each partition, the offset from which its edges are new.
    """
    assert engine.champion
    arrival, scorer = engine.champion.model.at_arrival(), copy(engine.scorer)
    scorer.with_reasons, scores = False, [SCORES.empty_table()]
    for group in [windows] if arrival and windows else [[each] for each in windows]:
        rows = (pa.concat_tables(getattr(each, kind) for each in group) for kind in INPUTS)
        inputs = {
            kind: in_window_order(kind, each) for kind, each in zip(INPUTS, rows, strict=True)
        }
        inputs["edges"] = inputs["edges"][-scorer.max_edges :]
        if not len(new := _edges_from(inputs["edges"], offsets)):
            continue
        context = engine.history.peek(Window(group[-1].index, **inputs))
        if not context.subject_count:
            continue
        served = ServedModel(arrival) if arrival else copy(engine.champion)
        [scored] = scorer.score(context, [served], suspects=engine.suspects if arrival else None)
        own, ids = scored.scores, [new["src"], new["dst"]]
        if context.task == "edge":
            windows_of, ids = context.window.edges["window"], [new["id"]]
            own = own.set_column(SCORES.names.index("window"), "window", windows_of)
        wanted = pa.concat_arrays([each.combine_chunks() for each in ids])
        scores.append(own.filter(pc.is_in(own["id"], wanted)))
    return pa.concat_tables(scores)


def _edges_from(edges: pa.Table, offsets: Mapping[int, int]) -> pa.Table:
    partition, offset = (columns.array(edges, name) for name in ("partition", "offset"))
    new = np.zeros(len(edges), bool)
    for number, first in offsets.items():
        new |= (partition == number) & (offset >= first)
    return edges.filter(new)
