"""What one aggregate of each kind costs: `python -m deftstream.pipeline.benchmarks.aggregates`."""

import time
from typing import get_args

import numpy as np
import pyarrow as pa

from ...streams.records import DAY, columns
from ...streams.windowing import Window, WindowSpec
from ..config import AggregateDefinition, EdgeField, HistoryConfig, How
from ..state import WindowGraph, combine
from ..state.aggregates import LATE_DAYS, component_for
from ..state.storage import Budget, Folder

_EDGES_IN_FRAME, _PAYEES = 250_000, 25_000
_WARM_UP_DAYS, _DAYS = LATE_DAYS + 3, 4
_OF = {"count": None, "distinct": EdgeField("dst")}


def measure(how: How, payers: int, window_edges: int = 10_000) -> tuple[float, float]:
    """Slide an aggregate by payer over a day of 250,000 edges, until edges expire as they come.

    Returns:
        The CPU's µs for an edge from then on, and the most bytes that the live rows take in
        a run, for each edge of a day.
    """
    windows = _EDGES_IN_FRAME // window_edges
    spec, rng = WindowSpec(DAY // windows), np.random.default_rng(0)
    definition = AggregateDefinition(
        how, _OF.get(how, EdgeField("amount")), (EdgeField("src"),), DAY
    )
    state = component_for(definition)(HistoryConfig(spec, (1,), 1, 1))
    seconds, nbytes, budget = 0.0, 0, Budget(state.config.memory, folder := Folder(None))
    for index in range((_WARM_UP_DAYS + _DAYS) * windows):
        graph = WindowGraph.of(
            src_keys=combine(rng.integers(payers, size=window_edges, dtype=np.uint64)),
            dst_keys=combine(~rng.integers(_PAYEES, size=window_edges, dtype=np.uint64)),
            time=spec.start(index) + np.sort(rng.integers(spec.length, size=window_edges)),
            amount=rng.lognormal(3, 1, window_edges),
            described_keys=np.empty(0, np.uint64),
        )
        ids = pa.array(index * window_edges + np.arange(window_edges)).cast(pa.string())
        edges = columns.build("edges", id=ids, time=graph.time, amount=graph.amount)
        window = Window(index, edges, edges[:0], edges[:0])
        started = time.process_time()
        budget.enforce([state.store], wait=True)
        state.store.advance(index)
        state.update(window, graph, state.read(window, graph))
        if index >= _WARM_UP_DAYS * windows:
            seconds += time.process_time() - started
            nbytes = max(nbytes, state.store.merged(folder).nbytes if index % windows == 0 else 0)
    return 1e6 * seconds / (_DAYS * _EDGES_IN_FRAME), nbytes / _EDGES_IN_FRAME


if __name__ == "__main__":
    for kind in get_args(How):
        for groups in (25_000, 1):
            micros, size = measure(kind, groups)
            print(f"{kind:<8} {groups:>7,} payers  {micros:.2f} µs  {size:.0f} bytes", flush=True)
