"""Kafka to Kafka: the whole worker, against baselines that only pass records through."""

import logging
import math
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec
from statistics import median

from ...streams.errors import BrokerError
from ...streams.kafka.reading import offsets_at
from ..archive.query import query
from . import peers
from .avro import AvroEncoder, schema_server
from .harness import Harness

log = logging.getLogger(__name__)

_WINDOWS = 40
_WINDOW_EDGES = 50_000
_FAUST_SHARE = 1 / 40  # Faust reads this share of the edges: all would take it ten minutes


@dataclass(frozen=True, slots=True)
class Throughput:
    """The median rate over some `runs`, each of which read `edges` edges."""

    edges: int
    edges_per_s: float
    runs: list[float]


def measure_throughput(harness: Harness) -> dict[str, Throughput]:
    """Time the worker, on JSON and on Avro, and each baseline in turn. Quix Streams is optional."""
    workload = harness.workload
    runs = defaultdict(list)
    payments = workload.payments(_WINDOWS, workload.scaled(_WINDOW_EDGES))
    topic, avro_topic = harness.publish(payments), harness.publish(payments, AvroEncoder())
    edges = dict.fromkeys(["deftstream", "avro", "quix"], len(payments))
    edges["faust"] = min(max(round(len(payments) * _FAUST_SHARE), 4_000), len(payments))
    if not find_spec("quixstreams"):
        del edges["quix"]
    for _ in range(workload.repeats):
        for name, count in edges.items():
            if name == "deftstream":
                rate = measure_drain_rate(harness, topic, _WINDOWS, count)
            elif name == "avro":
                with schema_server() as url:
                    rate = measure_drain_rate(harness, avro_topic, _WINDOWS, count, url)
            else:
                rate = _pass_through(harness, name, topic, count)
            runs[name].append(rate)
            log.info("%s: %s edges a second", name, f"{runs[name][-1]:,.0f}")
    return {name: Throughput(edges[name], median(each), each) for name, each in runs.items()}


def measure_drain_rate(
    harness: Harness, topic: str, windows: int, edges: int, registry: str = ""
) -> float:
    """The worker's edges a second, from before its first fetch until after its last commit."""
    with harness.worker(
        {"topics": {"edges": topic}, "schema_registry": {"url": registry}}
    ) as worker:
        seconds = worker.wait_for_window(windows - 1) - worker.began_s
    archived = query(worker.archive, "SELECT count(*) FROM scores")[0][0].as_py()
    sink = worker.config.topic_names.scores
    offsets = sum(offsets_at(harness.cluster, [sink], math.inf)[sink].values())  # and markers
    if not edges == archived < offsets:
        raise BrokerError(f"The worker gave {min(archived, offsets):,} scores for {edges:,} edges.")
    return edges / seconds


def _pass_through(harness: Harness, peer: str, topic: str, edges: int) -> float:
    """A baseline's edges a second. Its clock starts only once its first record is out."""
    cluster = harness.cluster
    sink = harness.new_stream()[1].topic_names.scores
    partitions = cluster.partitions(sink)
    command = [peers.__file__, peer, cluster.bootstrap]
    with (
        harness.run_python(peer, [*command, topic, sink]) as process,
        closing(cluster.consumer()) as consumer,
    ):

        def sent() -> int:
            return sum(consumer.end_offsets(partitions).values())

        began_s = process.wait_for(sent)
        ended_s = process.wait_for(lambda: sent() >= edges)
        return sent() / (ended_s - began_s)
