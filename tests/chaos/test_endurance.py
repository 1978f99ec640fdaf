"""Neither memory nor the time to resume grows with the stream's age."""

import asyncio
import gc
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pytest

from deftstream.pipeline.lifecycle.registry import Registry
from deftstream.pipeline.query import query
from deftstream.pipeline.services.worker import Totals
from deftstream.pipeline.sources import encoder_for
from deftstream.streams.datasets import edge_labels
from deftstream.streams.kafka import BatchProducer, Messages
from deftstream.streams.records import columns
from tests.chaos.trial import Stream
from tests.chaos.workers import Worker, wait_for
from tests.rig import ORIGIN
from tests.support import config_for, edge, fit, register

FORGETFUL = {"history": {"label_horizon": "10d", "evict_after": "20d"}}


def test_no_windows_data_waits_for_the_garbage_collector(rig, monkeypatch):
    """A worker seldom runs it, so whatever a reference cycle holds is as good as leaked."""
    held, add = [], Totals.add

    def weigh(self, work):
        add(self, work)
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        gc.set_debug(0)
        data = (np.ndarray, pa.Table, pa.Array, pa.ChunkedArray)
        # Not `isinstance`, which raises on a weak proxy whose object has gone.
        kept = gc.get_referents(*gc.garbage)
        held.append([each for each in kept if issubclass(type(each), data)])
        del kept
        gc.garbage.clear()
        gc.collect()

    async def flow(running):
        for window in range(5):
            await asyncio.to_thread(rig.replay, range(window, window + 1))
            while len(held) <= window and not running.done():
                await asyncio.sleep(0.02)

    rig.send()
    monkeypatch.setattr(Totals, "add", weigh)
    rig.work_during(flow)
    assert len(held) >= 5
    assert not any(held[2:])  # those before may be of other tests, and of imports


@pytest.mark.long
def test_restart_with_two_windows_open_and_then_a_thousand_more(rig, monkeypatch):
    held, add = {}, Totals.add

    def weigh(self, work):
        add(self, work)
        gc.collect()
        held[self.windows] = sys.getallocatedblocks(), pa.total_allocated_bytes()

    def feed(windows):
        rig.send(*(edge(str(n), ORIGIN + n, src=f"account {n}") for n in windows))

    async def flow(running):
        for first in range(2, 1_002, 100):
            await asyncio.to_thread(feed, range(first, first + 100))
            while max(held, default=0) < first + 98 and not running.done():
                await asyncio.sleep(0.02)

    rig.configure(length="1s", grace="1s")
    rig.send({"watermark": ORIGIN, "hold": True})
    feed([0, 1])
    assert rig.work().waiting == 2
    monkeypatch.setattr(Totals, "add", weigh)
    rig.work_during(flow)

    first = rig.config.spec.index(ORIGIN * 10**6)
    assert [each["window"] - first for each in rig.read("windows")] == list(range(1_000))
    (blocks, arrow), (later_blocks, later_arrow) = held[300], held[1_000]
    assert later_blocks - blocks < 3_500  # five Python objects a window
    assert later_arrow - arrow < 70_000


@pytest.mark.long
def test_ten_million_edges(home, cluster, recording, tmp_path, seed, request):
    size, days, rng = 50_000, 200, np.random.default_rng(seed)
    stream = Stream(home, cluster, tmp_path, FORGETFUL | {"storage": {"retention": "30d"}})
    config, registry = stream.config, Registry(home, stream.config)
    model = fit(recording, config_for(recording, **FORGETFUL))
    registry.promote(register(registry, model))

    async def send(day):
        """Every day brings 5,000 new accounts, and as many fall idle for good."""
        src, dst = rng.integers(5_000 * day, 5_000 * day + 25_000, (2, size))
        time = np.sort(rng.integers(config.spec.start(day), config.spec.start(day + 1), size))
        ids = np.arange(size) + day * size
        edges = columns.build("edges", id=ids, src=src, dst=dst, time=time, amount=rng.random(size))
        labels = edge_labels(edges[::50], np.ones(size // 50, bool), 3 * config.spec.length)
        mark = [encoder_for(config).watermark(config.spec.start(day + 1), hold=True)]
        async with BatchProducer(cluster) as producer:
            for kind, rows in (("labels", labels), ("edges", edges)):
                values, topic = encoder_for(config).inputs(kind, rows), stream.topics.inputs[kind]
                await producer.publish([Messages(topic, values, columns.id_bytes(rows))])
            await producer.publish([Messages(topic, mark, partition=n) for n in range(4)])

    def scored(day):
        assert worker.alive, worker.log
        return int([-1, *re.findall(r"up to window (\d+)", worker.log)][-1]) >= day

    worker = Worker(home.folder, stream.environment)
    request.addfinalizer(worker.kill)
    memory, disk = [], []
    for day in range(days):
        asyncio.run(send(day))
        wait_for(lambda: scored(day - 1), lambda: worker.log)  # noqa: B023
        resident = psutil.Process(worker.pid).memory_info()
        memory.append((resident.rss - getattr(resident, "shared", 0)) / 2**20)  # but mapped files
        disk.append(sum(f.stat().st_size for f in Path(tmp_path).glob("*/[cs]*/*/*")) / 2**20)
    wait_for(lambda: scored(days - 1), lambda: worker.log)
    half, end = max(memory[80:100]), max(memory[180:])
    print(f"\nMemory: {half:.0f} MiB at 5 million edges, {end:.0f} MiB at 10 million")
    print(f"Archived rows: {max(disk[80:100]):.0f} MiB, then {max(disk[180:]):.0f} MiB")
    assert end <= 1.1 * half
    assert max(disk[180:]) <= 1.1 * max(disk[80:100])

    # As an operator would restart it: a cold process, and the default session timeout.
    worker.kill()
    environment = stream.environment | {"DEFTSTREAM_KAFKA__SESSION_TIMEOUT": "10s"}
    command = [sys.executable, "-m", "deftstream.pipeline.cli", "worker", "--home", home.folder]
    for day in (days, days + 1):
        asyncio.run(send(day))
        began = time.monotonic()
        with subprocess.Popen(
            command, env=os.environ | environment, stderr=subprocess.PIPE
        ) as cold:
            resumed = any(b"Committed up to window" in line for line in cold.stderr)
            took = time.monotonic() - began
            cold.kill()
        print(f"From the start of a process to its first committed window: {took:.1f} s")
        assert resumed
        assert took < 30
    assert query(stream.archive, 'SELECT max("window") FROM scores')[0][0].as_py() == days + 1
