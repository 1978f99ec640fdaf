"""The latency of final scores and of previews at a steady rate."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from threading import Event

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...streams.datasets import Recording
from ...streams.errors import BrokerError
from ...streams.kafka import BatchProducer, Cluster, Messages, TopicReader, values_of
from ...streams.records import Score, WindowSummary, columns
from ...streams.waiting import in_background
from ..sources import encoder_for
from .harness import Harness, TimedWorker
from .throughput import measure_drain_rate

_TICK_S = 0.02
_LISTEN_S = 0.002  # the error of an arrival's time
_WARM_UP_WINDOWS = 10
_PREVIEW_EVERY = "200ms"


@dataclass(frozen=True, slots=True)
class Latency:
    """Percentiles of a delay.

    Attributes:
        edges_per_s: The rate at which edges were sent.
        sent: How many windows, or for previews how many edges, were sent.
        measured: How many of those the percentiles are of.
    """

    edges_per_s: float
    window_edges: int
    sent: int
    measured: int
    p50_ms: float
    p99_ms: float
    max_ms: float


def measure_commit_latency(harness: Harness) -> Latency:
    """Time windows from their close to their commit, at half of the worker's highest rate.

    The clock starts at the first edge of the next window. It stops when a `read_committed` reader
    has the window's summary, which is in the same transaction as the scores.
    """
    workload = harness.workload
    edges = workload.scaled(10_000)
    windows = _WARM_UP_WINDOWS + workload.scaled(300, 10) + 1
    stream = workload.stream(windows, edges)
    rate = (
        measure_drain_rate(harness, {"topics": harness.publish(stream)}, windows, windows * edges)
        / 2
    )
    with (
        harness.worker() as worker,
        _receiving(harness.cluster, worker.config.topic_names.windows) as received,
    ):
        due_s = _send_at_rate(harness.cluster, worker, stream, edges, rate)
        worker.process.wait_for(lambda: len(received) >= windows)
    received_s = {
        msgspec.json.decode(each, type=WindowSummary).window: at_s for at_s, each in received
    }
    waits_s = [received_s[n] - due_s[(n + 1) * edges] for n in range(_WARM_UP_WINDOWS, windows - 1)]
    return _percentiles(rate, edges, len(waits_s), waits_s)


def measure_previews(harness: Harness) -> Latency:
    """Time edges from their sending until a reader has their preview, over two one-minute windows.

    An edge whose window closes first gets its final score instead, and is not measured.
    """
    edges = harness.workload.scaled(60_000, 1_000)
    rate = 1_000
    windows = 2
    stream = harness.workload.stream(windows, edges)
    settings = {"preview_every": _PREVIEW_EVERY}
    with (
        harness.worker({"window": settings}, replace(harness.workload, decides=True)) as worker,
        _receiving(harness.cluster, worker.config.topic_names.previews) as received,
    ):
        due_s = _send_at_rate(harness.cluster, worker, stream, edges, rate)
        worker.wait_for_window(windows - 1)
    sent_s = dict(zip(stream.edges["id"].to_pylist(), due_s.tolist(), strict=True))
    waits_s = [at_s - sent_s[msgspec.json.decode(each, type=Score).id] for at_s, each in received]
    return _percentiles(rate, edges, len(stream.edges), waits_s)


def _percentiles(rate: float, edges: int, sent: int, waits_s: list[float]) -> Latency:
    if not waits_s:
        raise BrokerError("The worker sent nothing that could be timed.")
    quantiles_ms = 1_000 * np.quantile(waits_s, [0.5, 0.99, 1])
    return Latency(rate, edges, sent, len(waits_s), *quantiles_ms.tolist())


def _send_at_rate(
    cluster: Cluster, worker: TimedWorker, stream: Recording, window_edges: int, rate: float
) -> NDArray[np.float64]:
    """Send edges at `rate`, and each label before the first edge that is dated after it.

    Returns:
        When each edge was due, so that a slow sender hides no delay.
    """
    config, payments = worker.config, stream.edges
    due_s = np.empty(len(payments))
    topic = config.topic_names.edges
    encoder = encoder_for(config)
    step = max(int(rate * _TICK_S), 1)
    values = encoder.inputs("edges", payments)
    keys = columns.id_bytes(payments)
    labels, label_keys = encoder.inputs("labels", stream.labels), columns.id_bytes(stream.labels)
    known_at, times = columns.array(stream.labels, "known_at"), columns.array(payments, "time")
    labels_before = np.append(0, np.searchsorted(known_at, times))
    windows = len(payments) // window_edges
    starts = [n * window_edges + k for n in range(windows) for k in range(0, window_edges, step)]

    def watermarks(window: int, *, hold: bool) -> list[Messages]:
        watermark = [encoder.watermark(config.spec.start(window), hold=hold)]
        return [Messages(topic, watermark, partition=n) for n in range(config.kafka.partitions)]

    async def send() -> None:
        async with BatchProducer(cluster) as producer:
            await producer.publish(watermarks(0, hold=True))
            began_s = time.monotonic()
            for start, stop in zip(starts, [*starts[1:], len(values)], strict=True):
                due_s[start:stop] = began_s + start / rate
                await asyncio.sleep(due_s[start] - time.monotonic())
                due = slice(labels_before[start], labels_before[stop])
                await producer.publish(
                    [
                        Messages(config.topic_names.labels, labels[due], label_keys[due]),
                        Messages(topic, values[start:stop], keys[start:stop]),
                    ]
                )
            await producer.publish(watermarks(windows, hold=False))

    asyncio.run(send())
    return due_s


@contextmanager
def _receiving(cluster: Cluster, topic: str) -> Iterator[list[tuple[float, bytes]]]:
    """Gather a topic's values, each with the moment of its arrival."""
    received = []
    reader = TopicReader(cluster, [topic])

    def listen(stop: Event) -> None:
        while (batches := reader.fetch(_LISTEN_S)) or not stop.is_set():
            now_s = time.monotonic()
            received.extend((now_s, value) for value in values_of(batches))

    reader.seek(reader.firsts)
    with closing(reader), in_background("listener", listen):
        yield received
