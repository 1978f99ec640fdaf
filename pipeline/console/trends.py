"""The stream's latest windows, as figures and charts. Shards are summed."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial.chebyshev import chebval

from ...streams.records.times import DAY, SECOND
from ...streams.windowing.spec import FOREVER, NEVER
from ..archive.archive import Archive
from ..archive.metadata_store import Alarm
from ..config.config import Config
from ..features.formatting import moment
from .charts import Annotation, Chart, Series, chart
from .reach import Reach
from .sql import Row, SqlCursor

if TYPE_CHECKING:
    from ..retraining.monitoring.quality import QualityReport

_WINDOWS = 120
_FILTER_WINDOWS = 60
_MAX_SCORES = 2_000_000  # to read for percentiles; the last window is read in any case
_PERCENTILES = (50, 90, 99)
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


def last_window(cursor: SqlCursor) -> Row:
    """The last window's figures."""
    return cursor.row(_LATEST) or dict.fromkeys(("window", "edges", "alert_rate"))


def flow(
    cursor: SqlCursor, archive: Archive, config: Config, alarms: list[Alarm]
) -> dict[str, Chart]:
    """The charts of edge counts, the alert rate and score percentiles, by window."""
    windows, dated = cursor.rows(_LATEST)[::-1], partial(date_of, config)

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


def quality(report: "QualityReport", config: Config, latest: int | None) -> Chart:
    """The chart of PR-AUC, precision and recall by window, which runs on to the `latest` one."""
    points = defaultdict(list)
    for each in report.windows:
        figures = {"PR-AUC": each.pr_auc, "precision": each.precision, "recall": each.recall}
        for name, value in ({"PR-AUC in shadow": each.pr_auc} if each.shadow else figures).items():
            points[name].append((each.window, value))
    return chart(
        [Series(name, line) for name, line in points.items()],
        format_x=partial(date_of, config),
        y_includes=(0, 1),
        last_x=latest,
    )


def money(report: "QualityReport", config: Config, latest: int | None) -> Chart:
    """The chart of the fraud money that the champions' alerts caught and missed."""
    caught, missed = defaultdict(float), defaultdict(float)
    for each in (each for each in report.windows if each.labelled and not each.shadow):
        caught[each.window] += each.money_caught
        missed[each.window] += each.money_missed
    series = [Series("caught", list(caught.items())), Series("missed", list(missed.items()))]
    return chart(series, format_x=partial(date_of, config), last_x=latest)


def unmeasured(cursor: SqlCursor, report: "QualityReport", config: Config) -> Row:
    """The `windows` after the last that live quality has labels for: `first`, `last`, `alerts`."""
    labelled = [each.window for each in report.windows if each.labelled and each.window is not None]
    return cursor.row(
        """SELECT count(DISTINCT "window") AS windows, min("window") AS first,
            max("window") AS last, sum(alerts) AS alerts
        FROM windows WHERE scores > 0 AND NOT in_sample AND "window" >= $after""",
        after=max(labelled) + config.periods.day if labelled else NEVER,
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
            f"{date_of(config, it['window'])}, window {it['window']}, version {it['model']}"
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
    rows = cursor.rows(
        """SELECT "window", quantile_disc(score, $shares) AS scores FROM found
        GROUP BY 1 ORDER BY 1""",
        found=Reach(first, FOREVER).select(cursor, archive, "scores", ["window", "score"]),
        shares=[each / 100 for each in _PERCENTILES],
    )
    return [
        Series(f"{percentile}th", [(row["window"], row["scores"][n]) for row in rows])
        for n, percentile in enumerate(_PERCENTILES)
    ]


def date_of(config: Config, window: float) -> str:
    """When a window begins, no finer than its length calls for."""
    text = moment(config.axis.format_one(config.spec.start(round(window))))
    if config.axis.stepped:
        return text
    length = config.spec.length
    return text[:10] if length >= DAY else text[5:16] if length >= 60 * SECOND else text[11:]
