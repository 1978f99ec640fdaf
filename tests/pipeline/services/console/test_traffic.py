"""Throughput and lag, from made-up heartbeats and from a real worker's."""

import asyncio
import time

import pytest

from deftstream.pipeline.archive import SHARDS, Heartbeat, Sample, ShardState
from deftstream.pipeline.services.console.trends import read_traffic
from tests.rig import at


def heartbeat(rates, lags=None, silent_s=0):
    """A sample every 3 s, until so many seconds ago."""
    end_s = time.time() - silent_s - 0.5
    times = [end_s - 3 * n for n in reversed(range(len(rates)))]
    samples = list(map(Sample, times, rates, lags or [0] * len(rates)))
    return Heartbeat("here", end_s, ShardState("1", None, samples), SHARDS.alive_for_s)


def test_the_rate_is_of_the_last_seconds_and_of_all_shards():
    assert read_traffic([heartbeat([0] * 20 + [50] * 4)], None).rate == 50
    assert read_traffic([heartbeat([50] * 27 + [0] * 4)], None).rate == 0
    assert read_traffic([heartbeat([50] * 9), heartbeat([20] * 9)], None).rate == 70


@pytest.mark.parametrize(
    ("lags", "trend"),
    [
        ([10, 40] * 15, "keeping up"),
        (range(0, 9_000, 300), "falling behind"),
        (range(18_000, 9_000, -300), "catching up"),
        ([0] * 29 + [None], "the worker is busy, or cannot reach Kafka"),
    ],
)
def test_the_lag_says_whether_the_worker_keeps_up(lags, trend):
    assert read_traffic([heartbeat([50] * 30, lags)], 4_000).trend == trend


def test_a_silent_worker_reads_nothing_and_the_lag_is_kafkas():
    traffic = read_traffic([heartbeat([50] * 30, silent_s=25)], 1_200)
    assert (traffic.rate, traffic.lag, traffic.trend) == (0, 1_200, "no worker is running")


def test_a_worker_that_has_read_all_has_no_lag_though_its_window_is_open(rig):
    async def scenario(running):
        while True:
            assert not running.done()
            await asyncio.sleep(0.1)
            for beat in SHARDS.last(rig.archive.store):
                samples = beat.state.samples
                if any(each.rate for each in samples) and samples[-1][1:] == (0, 0):
                    assert beat.alive and beat.state.champion == "1"
                    return

    rig.send(*at(*range(150)), {"watermark": 0, "hold": True})
    rig.work_during(scenario)
    assert [each.alive for each in SHARDS.last(rig.archive.store)] == [False]
