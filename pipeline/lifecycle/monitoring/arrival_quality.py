"""The quality of the decisions that `serve` made."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...archive import Archive, DecisionFiles
from ...cases import outcomes_of
from ...config import Config
from ...state import hash_ids, number
from .labelled_scores import LabelledScores, MatureWindows, WindowScores, as_labels_show
from .quality import Quality


def measure_decisions(archive: Archive, config: Config, count: int) -> list[Quality]:
    """Each model's decisions in the last `count` mature windows. The rules alone are model ""."""
    parts = defaultdict(list)
    wanted = ["id", "src", "dst", "time", "window", "amount", "model", "score", "action"]
    wanted += ["status"]  # the request's own, so that what was blocked is measured too
    for shard, mature in mature_shards(archive, config, count):
        rows = decisions_in(shard, mature.windows, wanted)
        for name, if_none in (("model", ""), ("score", 0.0)):
            rows = rows.set_column(
                wanted.index(name), name, rows[name].fill_null(pa.scalar(if_none))
            )
        for model in rows["model"].unique().to_pylist():
            own = rows.filter(pc.field("model") == model)
            flagged = np.asarray(pc.not_equal(own["action"], pa.scalar("allow")))
            scores = WindowScores.of(mature.windows.start, own, flagged)
            parts[model].append(as_stopped(LabelledScores.look_up([scores], mature.truth)))
    return [
        Quality.of(model, False, None, LabelledScores.pool(rows)) for model, rows in parts.items()
    ]


def as_stopped(rows: LabelledScores) -> LabelledScores:
    """Rows whose alerts are decisions at arrival, by those alone."""
    return replace(rows, outcomes=outcomes_of(rows.alerts, False, False))


def mature_shards(
    archive: Archive, config: Config, count: int
) -> Iterator[tuple[Archive, MatureWindows]]:
    config = as_labels_show(archive, config)
    for shard in archive.shards():
        if mature := MatureWindows.of(shard, config, count):
            yield shard, mature


def decisions_in(shard: Archive, windows: range, wanted: list[str]) -> pa.Table:
    """A shard's decisions in some windows. Of two servers' on one edge, the first file's counts."""
    window = pc.field("window")
    where = (pc.field("shard") == shard.shard) & (window >= windows.start) & (window < windows.stop)
    rows = DecisionFiles(shard).select(where, wanted)
    return rows.take(number(hash_ids(rows["id"]))[0])
