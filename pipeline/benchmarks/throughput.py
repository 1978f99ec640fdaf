"""Kafka to Kafka: the whole worker, against baselines that only pass records through."""

import logging
import math
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.util import find_spec
from statistics import median

from confluent_kafka import OFFSET_END

from ...streams.errors import BrokerError
from ...streams.kafka.reading import TopicReader, offsets_at
from ..archive.query import query
from ..config.reading import Settings
from . import peers
from .avro import AvroEncoder, schema_server
from .harness import Harness
from .workload import Workload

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
    """Time the worker and each baseline in turn. Quix Streams is optional.

    The worker runs as it does by default, then with feature set 1, and then on Avro.
    """
    workload, runs = harness.workload, defaultdict(list)
    stream = workload.stream(_WINDOWS, workload.scaled(_WINDOW_EDGES))
    topics, avro_topics = harness.publish(stream), harness.publish(stream, AvroEncoder())
    total, with_set_1 = len(stream.edges), replace(workload, features="v1")
    edges = dict.fromkeys(["deftstream", "quix", "features_v1", "avro"], total)
    edges["faust"] = min(max(round(total * _FAUST_SHARE), 4_000), total)
    if not find_spec("quixstreams"):
        del edges["quix"]
    for _ in range(workload.repeats):
        for name, count in edges.items():
            if name in ("faust", "quix"):
                records_per_edge = 1 + len(stream.labels) / total
                records = int(count * records_per_edge)
                rate = _pass_through(harness, name, topics, records) / records_per_edge
            elif name == "avro":
                with schema_server() as url:
                    settings = {"topics": avro_topics, "schema_registry": {"url": url}}
                    rate = measure_drain_rate(harness, settings, _WINDOWS, count)
            else:
                chosen = with_set_1 if name == "features_v1" else workload
                rate = measure_drain_rate(harness, {"topics": topics}, _WINDOWS, count, chosen)
            runs[name].append(rate)
            log.info("%s: %s edges a second", name, f"{runs[name][-1]:,.0f}")
    return {name: Throughput(edges[name], median(each), each) for name, each in runs.items()}


def measure_drain_rate(
    harness: Harness, settings: Settings, windows: int, edges: int, workload: Workload | None = None
) -> float:
    """The worker's edges a second, from before its first fetch until after its last commit."""
    with harness.worker(settings, workload) as worker:
        seconds = worker.wait_for_window(windows - 1) - worker.began_s
    archived = query(worker.archive, "SELECT count(*) FROM scores")[0][0].as_py()
    sink = worker.config.topic_names.scores
    offsets = sum(offsets_at(harness.cluster, [sink], math.inf)[sink].values())  # and markers
    if not edges == archived < offsets:
        raise BrokerError(f"The worker gave {min(archived, offsets):,} scores for {edges:,} edges.")
    return edges / seconds


def _pass_through(harness: Harness, peer: str, topics: dict[str, str], records: int) -> float:
    """A baseline's records a second. Its clock starts only once its first record is out."""
    cluster = harness.cluster
    sink = harness.new_stream()[1].topic_names.scores
    command = [peers.__file__, peer, cluster.bootstrap]
    with (
        harness.run_python(peer, [*command, sink, *topics.values()]) as process,
        closing(TopicReader(cluster, [sink])) as reader,
    ):

        def sent() -> int:
            return sum(reader.offsets_at(OFFSET_END).values())

        began_s = process.wait_for(sent)
        ended_s = process.wait_for(lambda: sent() >= records)
        return sent() / (ended_s - began_s)
