"""The stream's latest windows and its traffic up to this moment, as figures and line charts."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.polynomial.chebyshev import chebval

from ....streams.records import DAY, SECOND
from ....streams.windowing import FOREVER, NEVER
from ...archive import SHARDS, Alarm, Archive, Heartbeat, ShardState
from ...config import Config
from ...features import moment, number
from .queries import Row, SqlCursor
from .window_range import WindowRange

if TYPE_CHECKING:
    from ...lifecycle.monitoring import QualityReport

# Across, positions are percentages, so a chart takes any width while its text keeps its size.
HEIGHT = 190
TOP, BOTTOM = 10, HEIGHT - 24

_Point = tuple[float, float | None]


class Series(NamedTuple):
    """A named line of (x, y) points. A point whose y is None leaves a gap."""

    name: str
    points: Sequence[tuple[float, float | None]]


class Annotation(NamedTuple):
    """A vertical line with a tooltip. Its `kind` is a CSS class."""

    x: float
    kind: str
    text: str


@dataclass(frozen=True, slots=True)
class Line:
    """A series as an SVG `path`, and a dot (x, y, tooltip) for each point."""

    name: str
    path: str
    dots: list[tuple[float, float, str]]


@dataclass(frozen=True, slots=True)
class Chart:
    """A chart that is ready to draw. Heights are in pixels, and a tick is (position, text)."""

    lines: list[Line] = field(default_factory=list)
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)
    annotations: list[Annotation] = field(default_factory=list)


def chart(
    series: Sequence[Series],
    annotations: Sequence[Annotation] = (),
    *,
    format_x: Callable[[float], str] = number,
    format_y: Callable[[float], str] = number,
    integer_x: bool = True,
    y_includes: Sequence[float] = (0,),
    last_x: float | None = None,
) -> Chart:
    """Lay out a chart. Its axes span the series, and also `y_includes` and any `last_x`."""
    known = [(x, y) for each in series for x, y in each.points if y is not None]
    if not known:
        return Chart()
    xs, ys = zip(*known, strict=True)
    xs += () if last_x is None else (last_x,)
    first, last = (min(xs), max(xs)) if min(xs) < max(xs) else (xs[0] - 1, xs[0] + 1)
    least, most = min(*ys, *y_includes), max(*ys, *y_includes)
    levels = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(least, most + (least == most))
    low, high = levels[0], levels[-1]

    def to_x(x: float) -> float:
        return round(100 * (x - first) / (last - first), 2)

    def to_y(y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (y - low) / (high - low), 1)

    def line(name: str, points: Sequence[tuple[float, float | None]]) -> Line:
        path, dots, pen = [], [], "M"
        for x, y in points:
            if y is not None:
                path.append(f"{pen}{to_x(x)},{to_y(y)}")
                dots.append((to_x(x), to_y(y), f"{name}: {format_y(y)}, at {format_x(x)}"))
            pen = "M" if y is None else "L"
        return Line(name, "".join(path), dots)

    stops = MaxNLocator(4, integer=integer_x).tick_values(first, last)
    return Chart(
        [line(*each) for each in series],
        [(to_x(x), format_x(x)) for x in stops if first <= x <= last],
        [(to_y(y), format_y(y)) for y in levels],
        [mark._replace(x=to_x(mark.x)) for mark in annotations if first <= mark.x <= last],
    )


_PERIOD_S = 900
_STEP_S = int(3 * SHARDS.every_s)  # between points, each a mean of the samples since the last
_KEEPING_UP_S = 10  # the work that may wait for a worker that keeps up


@dataclass(frozen=True, slots=True)
class Traffic:
    """All shards' traffic.

    Attributes:
        rate: The records that workers have read in a second, of late. It is 0 with no worker.
        lag: The records that they have yet to read, or None if that cannot be told.
        trend: What the lag means, in words.
    """

    rate: float
    lag: int | None
    trend: str
    rates: Chart
    lags: Chart


def read_traffic(heartbeats: list[Heartbeat[ShardState]], uncommitted: int | None) -> Traffic:
    """Sum up the heartbeats. `uncommitted` counts the records past the last commit, if known."""
    now_s = time.time()
    times = [now_s - ago_s for ago_s in reversed(range(0, _PERIOD_S, _STEP_S))]
    began_s = min((each.state.samples[0].at_s for each in heartbeats), default=now_s)
    points = [(at_s, *_summed(heartbeats, at_s)) for at_s in times if at_s >= began_s]
    _, rate, lag = points[-1]
    if not (heartbeats and all(each.alive for each in heartbeats)):
        lag, trend = uncommitted, "no worker is running"
        if any(each.alive for each in heartbeats):
            trend = "a shard has no worker"
        else:
            rate = 0
        points[-1] = now_s, rate, lag
    else:
        trend = _trend(rate, lag, [each for *_, each in points[-7:] if each is not None])

    def drawn(name: str, column: int) -> Chart:
        series = Series(name, [((each[0] - now_s) / 60, each[column]) for each in points])
        return chart(
            [series], format_x=lambda minutes: _clock(now_s + 60 * minutes), integer_x=False
        )

    return Traffic(rate, lag, trend, drawn("records a second", 1), drawn("records unread", 2))


def _summed(heartbeats: list[Heartbeat[ShardState]], at_s: float) -> tuple[float, int | None]:
    """The rate and the lag in the step that ends at a time."""
    rate, lags = 0.0, []
    for heartbeat in heartbeats:
        samples = heartbeat.state.samples
        start, stop = (bisect_left(samples, (each,)) for each in (at_s - _STEP_S, at_s))
        samples = samples[start:stop]
        rate += sum(each.rate for each in samples) / max(len(samples), 1)
        lags.append(samples[-1].lag if samples else None)
    return rate, None if None in lags or not lags else sum(lags)


def _trend(rate: float, lag: int | None, last_minute: list[int]) -> str:
    if lag is None:
        return "the worker is busy, or cannot reach Kafka"
    if lag <= rate * _KEEPING_UP_S:
        return "keeping up"
    return "catching up" if lag < max(last_minute) else "falling behind"


def _clock(at_s: float) -> str:
    return f"{datetime.fromtimestamp(at_s, UTC):%H:%M:%S}"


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
        [Series(name, _with_gaps(line, config)) for name, line in points.items()],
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
    sums = {"caught": caught, "missed": missed}
    series = [Series(name, _with_gaps(list(each.items()), config)) for name, each in sums.items()]
    return chart(series, format_x=partial(date_of, config), last_x=latest)


def _with_gaps(points: Sequence[_Point], config: Config) -> list[_Point]:
    """Some points by window, with a break wherever a day or more between two has none."""
    broken = list(points[:1])
    for before, point in pairwise(points):
        is_apart = point[0] - before[0] > config.periods.day
        broken += [(before[0], None), point] if is_apart else [point]
    return broken


def unmeasured(cursor: SqlCursor, report: "QualityReport", config: Config) -> Row:
    """The `windows` that live quality has no labels for, with `first`, `last` and `alerts`."""
    labelled = [each.window for each in report.windows if each.labelled]
    return cursor.row(
        """SELECT count(DISTINCT "window") AS windows, min("window") AS first,
            max("window") AS last, sum(alerts) AS alerts
        FROM windows WHERE scores > 0 AND NOT in_sample AND "window" >= $since
            AND NOT list_contains($labelled::BIGINT[], floor("window" / $day)::BIGINT * $day)""",
        since=report.windows[0].window if labelled else NEVER,
        labelled=labelled,
        day=config.periods.day,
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
        found=WindowRange(first, FOREVER).select(cursor, archive, "scores", ["window", "score"]),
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
