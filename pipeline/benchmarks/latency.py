"""How long a score takes while edges come at a steady rate: a window's final ones, and previews."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from threading import Event, Thread

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...streams.errors import BrokerError
from ...streams.kafka.cluster import Cluster
from ...streams.kafka.publishing import Messages, new_producer, publish
from ...streams.records import columns
from ...streams.records.types import Score, WindowSummary
from ..runtime.codecs import encoder_for
from .harness import Harness, Worker
from .throughput import drain

_TICK_S = 0.02
_WARM_UP_WINDOWS = 10
_PREVIEW_EVERY = "200ms"


@dataclass(frozen=True, slots=True)
class Latency:
    """Of the `measured` windows or edges, out of all that were `sent`."""

    edges_per_s: float
    window_edges: int
    sent: int
    measured: int
    p50_ms: float
    p99_ms: float
    max_ms: float


def measure_closing(arena: Harness) -> Latency:
    """From the first edge of the next window until a `read_committed` reader has the summary, which
    shares the scores' transaction. The rate is half of what the worker drains such windows at."""
    workload = arena.workload
    edges, windows = workload.sized(10_000), _WARM_UP_WINDOWS + workload.sized(300, 10) + 1
    payments = workload.payments(windows, edges)
    rate = drain(arena, arena.load(payments), windows, len(payments)) / 2
    with (
        arena.worker() as worker,
        _listening(arena.cluster, worker.config.topic_names.windows) as heard,
    ):
        due_s = _play(arena.cluster, worker, payments, edges, rate)
        worker.contender.wait_for(lambda: len(heard) >= windows)
    heard_s = {msgspec.json.decode(each, type=WindowSummary).window: at_s for at_s, each in heard}
    waits_s = [heard_s[n] - due_s[(n + 1) * edges] for n in range(_WARM_UP_WINDOWS, windows - 1)]
    return _summary(rate, edges, len(waits_s), waits_s)


def measure_previews(arena: Harness) -> Latency:
    """From producing an edge until a reader has its preview, through two windows of a minute.

    An edge whose window closes first gets its final score instead, and is not among the measured.
    """
    edges, rate, windows = arena.workload.sized(60_000, 1_000), 1_000, 2
    payments, settings = arena.workload.payments(windows, edges), {"preview_every": _PREVIEW_EVERY}
    with (
        arena.worker({"window": settings}) as worker,
        _listening(arena.cluster, worker.config.topic_names.previews) as heard,
    ):
        due_s = _play(arena.cluster, worker, payments, edges, rate)
        worker.wait_for_window(windows - 1)
    sent_s = dict(zip(payments["id"].to_pylist(), due_s.tolist(), strict=True))
    waits_s = [at_s - sent_s[msgspec.json.decode(each, type=Score).id] for at_s, each in heard]
    return _summary(rate, edges, len(payments), waits_s)


def _summary(rate: float, edges: int, sent: int, waits_s: list[float]) -> Latency:
    if not waits_s:
        raise BrokerError("The worker sent nothing that could be timed.")
    quantiles_ms = 1_000 * np.quantile(waits_s, [0.5, 0.99, 1])
    return Latency(rate, edges, sent, len(waits_s), *quantiles_ms.tolist())


def _play(
    cluster: Cluster, worker: Worker, payments: pa.Table, window_edges: int, rate: float
) -> NDArray[np.float64]:
    """Return when each edge was due to be sent, so that a sender that lags flatters nobody."""
    config, due_s = worker.config, np.empty(len(payments))
    topic, encoder, step = (
        config.topic_names.edges,
        encoder_for(config),
        max(int(rate * _TICK_S), 1),
    )
    values, keys = encoder.inputs("edges", payments), columns.id_bytes(payments)
    windows = len(payments) // window_edges
    starts = [n * window_edges + k for n in range(windows) for k in range(0, window_edges, step)]

    def marks(window: int, *, hold: bool) -> list[Messages]:
        mark = [encoder.watermark(config.spec.start(window), hold=hold)]
        return [Messages(topic, mark, partition=n) for n in range(config.kafka.partitions)]

    async def send() -> None:
        async with new_producer(cluster) as producer:
            await publish(producer, marks(0, hold=True))
            began_s = time.monotonic()
            for start, stop in zip(starts, [*starts[1:], len(values)], strict=True):
                due_s[start:stop] = began_s + start / rate
                await asyncio.sleep(due_s[start] - time.monotonic())
                await publish(producer, [Messages(topic, values[start:stop], keys[start:stop])])
            await publish(producer, marks(windows, hold=False))

    asyncio.run(send())
    return due_s


@contextmanager
def _listening(cluster: Cluster, topic: str) -> Iterator[list[tuple[float, bytes]]]:
    """Gather a topic's values, each with the moment of its arrival."""
    heard, stop = [], Event()

    def listen() -> None:
        while (records := consumer.poll(100).values()) or not stop.is_set():
            now_s = time.monotonic()
            heard.extend((now_s, record.value) for each in records for record in each)

    with closing(cluster.consumer(auto_offset_reset="earliest")) as consumer:
        consumer.assign(cluster.partitions(topic))
        (thread := Thread(target=listen, name="listener")).start()
        try:
            yield heard
        finally:
            stop.set()
            thread.join()
