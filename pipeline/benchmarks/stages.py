"""What an edge costs in each stage between a fetch and a transaction, one stage at a time."""

import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...streams.datasets import Recording
from ...streams.ingest import Progress
from ...streams.kafka import Messages, pack, read_fetch
from ...streams.records import Batch, Input, Packing, columns
from ...streams.windowing import Windower
from ..archive import Archive
from ..checkpoints import CheckpointedEngine, PendingCommit, SnapshotWriter
from ..engine import ServedModel, Stopwatch
from ..services.worker import output_messages
from ..sources import avro_outputs_for, decoder_for, encoder_for
from .harness import Workload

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
    usual = workload.stream(windows, edges)
    no_history = columns.SCHEMAS["edges"].empty_table()

    def cost(earlier: pa.Table, stream: Recording, of: Workload = workload) -> StageCosts:
        with tempfile.TemporaryDirectory(dir=folder) as archive:
            return _cost(of, Archive(archive, of.config.axis), earlier, stream)

    def among(accounts: int) -> tuple[pa.Table, Recording]:
        spread = workload.spread_over(usual.edges, accounts)
        return workload.account_history(accounts), replace(usual, edges=spread)

    # Every earlier edge, and every other one of the usual windows, pays the same account.
    earlier, spread = among(_HUB_PAYERS_PER_EDGE * edges)
    return {
        "usual": cost(no_history, usual),
        "feature_set_1": cost(no_history, usual, replace(workload, features="v1")),
        "larger_windows": cost(no_history, workload.stream(2 + workload.repeats, 10 * edges)),
        "more_accounts": cost(*among(10 * edges // 4)),
        "most_accounts": cost(*among(100 * edges)),
        "hub": cost(
            _to_hub(earlier, every=1), replace(spread, edges=_to_hub(spread.edges, every=2))
        ),
    }


def _to_hub(edges: pa.Table, every: int) -> pa.Table:
    dst = pc.if_else(pa.array(np.arange(len(edges)) % every == 0), "hub", edges["dst"])
    return edges.set_column(edges.column_names.index("dst"), "dst", dst)


def _cost(workload: Workload, archive: Archive, earlier: pa.Table, stream: Recording) -> StageCosts:
    """Take a stream through every stage, on top of the history that `earlier` edges leave."""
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
        checkpointed.snapshots.trigger.rows = len(earlier)

    for index, fetches in _fetches(workload, stream):
        watch = Stopwatch()
        batches: list[tuple[Input, Batch]] = [
            (kind, read_fetch("", n, data, 0, [])[0]) for kind, n, data in fetches
        ]
        watch.lap("unpack")
        decoded: list[tuple[Input, pa.Table]] = [
            (kind, decoder.decode(kind, batch).rows) for kind, batch in batches
        ]
        watch.lap("decode")
        for kind, rows in decoded:
            windower.add(kind, windower.place(kind, rows))
        [window] = windower.close(index + 1)
        watch.lap("window")
        result = checkpointed.engine.step(window)
        pending = PendingCommit(results=[result])
        watch.lap("engine")
        archive.publish(checkpointed.stage(pending, Progress({}, index + 1), windower))
        watch.lap("archive")
        codecs = encoder_for(config), avro_outputs_for(config)
        outputs = list(chain(*output_messages(pending, config.topic_names, *codecs)))
        watch.lap("encode")
        for messages in outputs:
            deque(_packed(messages), maxlen=0)
        watch.lap("pack")

        assert result.summary
        engine_ms = result.summary.timings_ms
        edges = len(window.edges)
        watch.laps_ms["encode"] += watch.laps_ms.pop("engine") - sum(engine_ms.values())
        for stage, ms in (watch.laps_ms | engine_ms).items():
            laps_ms[stage].append(ms)

    stages_us = {stage: 1_000 * median(each[1:]) / edges for stage, each in laps_ms.items()}
    # A median leaves out the rare window with a snapshot, so that has a share of its own.
    began_s, since = time.perf_counter(), checkpointed.snapshots.trigger.rows
    latest = checkpointed.snapshots.latest
    SnapshotWriter(archive, history, 10**9, 0, latest, anchor=False).finish()
    stages_us["snapshots"] = 1e6 * (time.perf_counter() - began_s) / max(since, edges)
    return StageCosts(edges, history.stores["accounts"].size, stages_us, sum(stages_us.values()))


def _fetches(
    workload: Workload, stream: Recording
) -> Iterator[tuple[int, list[tuple[Input, int, bytes]]]]:
    """Each window's record batches, as a broker would return them, with their partitions."""
    config, encoder = workload.config, encoder_for(workload.config)
    for window in stream.windows(config.spec):
        inputs: dict[Input, pa.Table] = {"edges": window.edges, "labels": window.labels}
        if len(window.edges):
            fetches: list[tuple[Input, int, bytes]] = [
                (kind, partition, data)
                for kind, rows in inputs.items()
                for partition, data in _packed(
                    Messages("", encoder.inputs(kind, rows), columns.id_bytes(rows))
                )
            ]
            yield window.index, fetches


def _packed(messages: Messages) -> Iterator[tuple[int, bytes]]:
    for partition, batch in pack(messages, _PARTITIONS, Packing(), transactional=False):
        yield partition, bytes(batch.build())
