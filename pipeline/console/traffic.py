"""The stream's throughput and lag up to this moment, from the workers' heartbeats."""

import time
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime

from ..runtime.heartbeats import SHARDS, Heartbeat, ShardState
from .charts import Chart, Series, chart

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
    """`uncommitted` is Kafka's count of the records past the last commit, if it answers."""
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
