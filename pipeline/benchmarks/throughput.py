"""Kafka to Kafka: the whole worker, against peers that only pass records through."""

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
from .harness import Harness

log = logging.getLogger(__name__)

_WINDOWS, _WINDOW_EDGES = 40, 50_000
_FAUST_SHARE = 1 / 40  # of the edges, all of which would take it ten minutes


@dataclass(frozen=True, slots=True)
class Rate:
    edges: int
    edges_per_s: float
    runs: list[float]


def measure_throughput(arena: Harness) -> dict[str, Rate]:
    """They take turns on one topic. Quix Streams is left out unless it is installed."""
    workload, runs = arena.workload, defaultdict(list)
    payments = workload.payments(_WINDOWS, workload.sized(_WINDOW_EDGES))
    topic, edges = arena.load(payments), dict.fromkeys(["deftstream", "quix"], len(payments))
    edges["faust"] = min(max(round(len(payments) * _FAUST_SHARE), 4_000), len(payments))
    if not find_spec("quixstreams"):
        del edges["quix"]
    for _ in range(workload.repeats):
        for name, count in edges.items():
            runs[name].append(
                drain(arena, topic, _WINDOWS, count)
                if name == "deftstream"
                else _pass_through(arena, name, topic, count)
            )
            log.info("%s: %s edges a second", name, f"{runs[name][-1]:,.0f}")
    return {name: Rate(edges[name], median(each), each) for name, each in runs.items()}


def drain(arena: Harness, topic: str, windows: int, edges: int) -> float:
    """The worker's edges a second, from before its first fetch until after its last commit."""
    with arena.worker({"topics": {"edges": topic}}) as worker:
        seconds = worker.wait_for_window(windows - 1) - worker.began_s
    archived = query(worker.archive, "SELECT count(*) FROM scores")[0][0].as_py()
    sink = worker.config.topic_names.scores
    offsets = sum(offsets_at(arena.cluster, [sink], math.inf)[sink].values())  # and markers
    if not edges == archived < offsets:
        raise BrokerError(f"The worker gave {min(archived, offsets):,} scores for {edges:,} edges.")
    return edges / seconds


def _pass_through(arena: Harness, peer: str, topic: str, edges: int) -> float:
    """A peer's edges a second. Its clock starts late, when its first record is already out."""
    cluster, sink = arena.cluster, arena.new_stream()[1].topic_names.scores
    partitions, command = cluster.partitions(sink), [peers.__file__, peer, cluster.bootstrap]
    with arena.python(peer, [*command, topic, sink]) as it, closing(cluster.consumer()) as consumer:

        def sent() -> int:
            return sum(consumer.end_offsets(partitions).values())

        began_s = it.wait_for(sent)
        ended_s = it.wait_for(lambda: sent() >= edges)
        return sent() / (ended_s - began_s)
