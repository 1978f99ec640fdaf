"""What an edge costs in each stage between a fetch and a transaction, one stage at a time."""

import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import pyarrow as pa

from ...streams.datasets.recording import Recording
from ...streams.records import columns
from ...streams.serde.decoding import Batch
from ...streams.windowing.intake import Progress
from ...streams.windowing.windower import Windower
from ..archive.archive import Archive
from ..archive.commit import StateSnapshot
from ..runtime.checkpointing import CheckpointedEngine
from ..runtime.codecs import decoder_for, encoder_for
from ..runtime.pending_commit import PendingCommit
from ..runtime.snapshots import SNAPSHOT_EVERY_STEPS, SnapshotWriter, rows_between_snapshots
from ..scoring.active_models import ServedModel
from ..scoring.stopwatch import Stopwatch
from ..worker.outputs import output_messages
from .workload import Workload

_EDGES = 50_000
_PARTITIONS = 4


@dataclass(frozen=True, slots=True)
class StageCosts:
    """What an edge costs in each stage, in microseconds: the median over the windows."""

    window_edges: int
    accounts: int
    stages_us: dict[str, float]
    total_us: float


def measure_stages(workload: Workload, folder: Path) -> dict[str, StageCosts]:
    """Measure at the usual size, with larger windows, and with two larger sets of accounts."""
    edges = workload.scaled(_EDGES)
    windows = 1 + 5 * workload.repeats
    usual = workload.payments(windows, edges)
    no_history = columns.SCHEMAS["edges"].empty_table()
    larger = workload.payments(2 + workload.repeats, 10 * edges)
    cases = {"usual": (no_history, usual), "larger_windows": (no_history, larger)}
    for name, accounts in (("more_accounts", 10 * edges // 4), ("most_accounts", 100 * edges)):
        cases[name] = workload.account_history(accounts), workload.spread_over(usual, accounts)
    costs = {}
    for name, (earlier, payments) in cases.items():
        with tempfile.TemporaryDirectory(dir=folder) as archive:
            costs[name] = _cost(workload, Archive(archive, workload.config.axis), earlier, payments)
    return costs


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
        deque(output_messages(pending, config.topic_names, encoder_for(config)), maxlen=0)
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
