"""The stream's latest windows, as figures and charts. Shards are summed."""

import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.polynomial.chebyshev import chebval

from ...streams.records.times import DAY, SECOND
from ..archive.archive import Archive
from ..archive.metadata_store import Alarm
from ..config.config import Config
from ..features.formatting import moment
from .charts import Annotation, Chart, Series, chart
from .sql import Row, SqlCursor

if TYPE_CHECKING:
    from ..retraining.monitoring.quality import QualityReport

_WINDOWS = 120
_FILTER_WINDOWS = 60
_MAX_SCORES = 2_000_000  # to read for percentiles; the last window is read in any case
_PERCENTILES = (50, 90, 99)
_THROUGHPUT_PERIOD = 300 * SECOND
_SPECTRUM = np.linspace(0, 2, 33)

_LATEST = f"""
SELECT "window", sum(edges)::BIGINT AS edges, sum(late)::BIGINT AS late,
    sum(duplicates)::BIGINT AS duplicates, sum(scores)::BIGINT AS scores,
    max_by(model, (len(model), model)) AS model,
    sum(alerts) / nullif(sum(scores) FILTER (NOT in_sample), 0) AS alert_rate
FROM windows GROUP BY "window" ORDER BY "window" DESC LIMIT {_WINDOWS}
"""


@dataclass(frozen=True, slots=True)
class Wavelets:
    """The model's spectral filters: a chart for each head, with a line for each of `windows`."""

    windows: list[str]
    heads: list[Chart]


def summary(cursor: SqlCursor) -> Row:
    """The last window's figures, and `rate`: the edges read a second in the last five minutes."""
    rates = cursor.rows(
        f"""WITH steps AS (
            SELECT shard, heard_at, heard_at - lag(heard_at) OVER own AS waited,
                offsets - lag(offsets) OVER own AS read
            FROM commits WHERE heard_at > 0 WINDOW own AS (PARTITION BY shard ORDER BY sequence)
        )
        SELECT {SECOND} * sum(read) / nullif(sum(waited), 0) AS rate FROM steps
        WHERE heard_at - waited > $since AND read >= 0 GROUP BY shard""",
        since=time.time_ns() // 1_000 - _THROUGHPUT_PERIOD,
    )
    rejected = cursor.row("SELECT coalesce(sum(count), 0) AS rejected FROM rejected")
    last = cursor.row(_LATEST) or dict.fromkeys(("window", "edges", "alert_rate"))
    return last | rejected | {"rate": sum(each["rate"] or 0 for each in rates)}


def flow(
    cursor: SqlCursor, archive: Archive, config: Config, alarms: list[Alarm]
) -> dict[str, Chart]:
    """The charts of edge counts, the alert rate and score percentiles, by window."""
    windows, dated = cursor.rows(_LATEST)[::-1], partial(_date, config)

    def series(name: str, column: str) -> Series:
        return Series(name, [(each["window"], each[column]) for each in windows])

    annotations = [Annotation(each.window, "alarm", each.detail) for each in alarms]
    annotations += [
        Annotation(now["window"], "model", f"Version {now['model']} took over.")
        for before, now in pairwise(windows)
        if now["model"] != before["model"]
    ]
    counts = [
        series(name, column)
        for name, column in (("edges", "edges"), ("late", "late"), ("repeats", "duplicates"))
        if column == "edges" or any(each[column] for each in windows)
    ]
    return {
        "edges": chart(counts, format_x=dated),
        "alerts": chart(
            [series("alert rate", "alert_rate")],
            annotations,
            format_x=dated,
            format_y=lambda rate: f"{100 * rate:.3g}%",
        ),
        "scores": chart(_percentiles(cursor, archive, windows), annotations, format_x=dated),
    }


def rejected(cursor: SqlCursor) -> list[Row]:
    """The count of rejected records for each reason, with the latest such record."""
    return cursor.rows(
        """SELECT reason, sum(count) AS count, arg_max(rejected, (sequence, shard)) AS latest
        FROM rejected GROUP BY reason ORDER BY 2 DESC"""
    )


def quality(report: "QualityReport", config: Config) -> Chart:
    """The chart of PR-AUC, precision and recall, by window."""
    points = defaultdict(list)
    for each in report.windows:
        figures = {"PR-AUC": each.pr_auc, "precision": each.precision, "recall": each.recall}
        for name, value in ({"PR-AUC in shadow": each.pr_auc} if each.shadow else figures).items():
            points[name].append((each.window, value))
    return chart(
        [Series(name, line) for name, line in points.items()],
        format_x=partial(_date, config),
        y_includes=(0, 1),
    )


def wavelets(cursor: SqlCursor, config: Config) -> Wavelets:
    """The first shard's `g(λ)`, as far back as the filters have the shape of the latest."""
    rows = cursor.rows(
        f"""SELECT "window", model, filters FROM windows
        WHERE len(filters) > 0 AND shard = (SELECT min(shard) FROM windows)
        ORDER BY "window" DESC LIMIT {_FILTER_WINDOWS}"""
    )
    rows = [each for each in rows if len(each["filters"]) == len(rows[0]["filters"])][::-1]

    def curve(row: Row, head: int) -> Series:
        gains = chebval(_SPECTRUM - 1, row["filters"][head])
        return Series("", list(zip(_SPECTRUM.tolist(), gains.tolist(), strict=True)))

    return Wavelets(
        [
            f"{_date(config, it['window'])}, window {it['window']}, version {it['model']}"
            for it in rows
        ],
        [
            chart([curve(row, head) for row in rows], integer_x=False, y_includes=(1,))
            for head in range(len(rows[0]["filters"]) if rows else 0)
        ],
    )


def _percentiles(cursor: SqlCursor, archive: Archive, windows: list[Row]) -> list[Series]:
    if not windows:
        return []
    fitting = np.cumsum([each["scores"] for each in reversed(windows)]) <= _MAX_SCORES
    first = windows[-max(int(fitting.sum()), 1)]["window"]
    shards = cursor.rows(
        """SELECT shard, min(sequence) AS start, max(sequence) + 1 AS stop FROM commits
        WHERE first_open > $first GROUP BY shard""",
        first=first,
    )
    wanted, columns = pc.field("window") >= first, ["window", "score"]
    scores = pa.concat_tables(
        archive.for_shard(it["shard"]).select(
            range(it["start"], it["stop"]), "scores", wanted, columns
        )
        for it in shards
    )
    rows = cursor.rows(
        """SELECT "window", quantile_disc(score, $shares) AS scores FROM found
        GROUP BY 1 ORDER BY 1""",
        found=scores,
        shares=[each / 100 for each in _PERCENTILES],
    )
    return [
        Series(f"{percentile}th", [(row["window"], row["scores"][n]) for row in rows])
        for n, percentile in enumerate(_PERCENTILES)
    ]


def _date(config: Config, window: float) -> str:
    """When a window begins, no finer than its length calls for."""
    text = moment(config.axis.format_one(config.spec.start(round(window))))
    if config.axis.stepped:
        return text
    length = config.spec.length
    return text[:10] if length >= DAY else text[5:16] if length >= 60 * SECOND else text[11:]
