"""What an edge costs in each stage between a fetch and a transaction, one stage at a time."""

import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.datasets.recording import Recording
from ...streams.records import columns
from ...streams.serde.messages import Batch
from ...streams.windowing.intake import Progress
from ...streams.windowing.windower import Windower
from ..archive.archive import Archive
from ..archive.commit import StateSnapshot
from ..runtime.checkpointing import CheckpointedEngine
from ..runtime.codecs import avro_outputs_for, decoder_for, encoder_for
from ..runtime.pending_commit import PendingCommit
from ..runtime.snapshots import SNAPSHOT_EVERY_STEPS, SnapshotWriter, rows_between_snapshots
from ..scoring.active_models import ServedModel
from ..scoring.stopwatch import Stopwatch
from ..worker.outputs import output_messages
from .workload import Workload

_EDGES = 50_000
_HUB_PAYERS_PER_EDGE = 20
_PARTITIONS = 4


@dataclass(frozen=True, slots=True)
class StageCosts:
    """What an edge costs in each stage, in microseconds: the median over the windows."""

    window_edges: int
    accounts: int
    stages_us: dict[str, float]
    total_us: float


def measure_stages(workload: Workload, folder: Path) -> dict[str, StageCosts]:
    """Measure at the usual size, then with larger windows, more accounts, a hub, and set 1."""
    edges = workload.scaled(_EDGES)
    windows = 1 + 5 * workload.repeats
    usual = workload.payments(windows, edges)
    no_history = columns.SCHEMAS["edges"].empty_table()

    def cost(earlier: pa.Table, payments: pa.Table, of: Workload = workload) -> StageCosts:
        with tempfile.TemporaryDirectory(dir=folder) as archive:
            return _cost(of, Archive(archive, of.config.axis), earlier, payments)

    def among(accounts: int) -> tuple[pa.Table, pa.Table]:
        return workload.account_history(accounts), workload.spread_over(usual, accounts)

    # Every earlier edge, and every other one of the usual windows, pays the same account.
    earlier, payments = among(_HUB_PAYERS_PER_EDGE * edges)
    return {
        "usual": cost(no_history, usual),
        "feature_set_1": cost(no_history, usual, replace(workload, features="v1")),
        "larger_windows": cost(no_history, workload.payments(2 + workload.repeats, 10 * edges)),
        "more_accounts": cost(*among(10 * edges // 4)),
        "most_accounts": cost(*among(100 * edges)),
        "hub": cost(_to_hub(earlier, every=1), _to_hub(payments, every=2)),
    }


def _to_hub(edges: pa.Table, every: int) -> pa.Table:
    dst = pc.if_else(pa.array(np.arange(len(edges)) % every == 0), "hub", edges["dst"])
    return edges.set_column(edges.column_names.index("dst"), "dst", dst)


def _cost(
    workload: Workload, archive: Archive, earlier: pa.Table, payments: pa.Table
) -> StageCosts:
    """Take `payments` through every stage, on top of the history that `earlier` edges leave."""
    config = workload.config
    laps_ms = defaultdict(list)
    edges = 0
    checkpointed = CheckpointedEngine(archive, config, ServedModel(workload.model))
    windower = Windower(config.spec)
    history = checkpointed.engine.history
    decoder = decoder_for(config)
    if len(earlier):
        for window in Recording("history", earlier).windows(config.spec):
            history.advance(window)

    for index, batches in _fetches(workload, payments):
        watch = Stopwatch()
        decoded = [decoder.decode("edges", batch).rows for batch in batches]
        watch.lap("decode")
        for rows in decoded:
            windower.add("edges", windower.place("edges", rows))
        [window] = windower.close(index + 1)
        watch.lap("window")
        result = checkpointed.engine.step(window)
        pending = PendingCommit(results=[result])
        watch.lap("engine")
        archive.publish(checkpointed.stage(pending, Progress({}, index + 1), windower))
        watch.lap("archive")
        codecs = encoder_for(config), avro_outputs_for(config)
        deque(output_messages(pending, config.topic_names, *codecs), maxlen=0)
        watch.lap("encode")

        assert result.summary
        engine_ms = result.summary.timings_ms
        edges = len(window.edges)
        watch.laps_ms["encode"] += watch.laps_ms.pop("engine") - sum(engine_ms.values())
        for stage, ms in (watch.laps_ms | engine_ms).items():
            laps_ms[stage].append(ms)

    stages_us = {stage: 1_000 * median(each[1:]) / edges for stage, each in laps_ms.items()}
    # A median leaves out the rare window with a snapshot, so that has a share of its own.
    began_s = time.perf_counter()
    files = {name: f"{name}.parquet" for name in history.stores}
    SnapshotWriter(archive.store, history, StateSnapshot(0, 0, None, files), anchor=False).finish()
    edges_between = min(rows_between_snapshots(history), edges * SNAPSHOT_EVERY_STEPS // 2)
    stages_us["snapshots"] = 1e6 * (time.perf_counter() - began_s) / edges_between
    return StageCosts(edges, history.stores["accounts"].size, stages_us, sum(stages_us.values()))


def _fetches(workload: Workload, payments: pa.Table) -> Iterator[tuple[int, list[Batch]]]:
    """Each window's messages, dealt out to the partitions."""
    config = workload.config
    for window in Recording("payments", payments).windows(config.spec):
        values = encoder_for(config).inputs("edges", window.edges)
        dealt = (values[n::_PARTITIONS] for n in range(_PARTITIONS))
        yield window.index, [Batch("", n, range(len(each)), each) for n, each in enumerate(dealt)]
