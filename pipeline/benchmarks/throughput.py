"""Kafka to Kafka: the whole worker, on JSON and on Avro, against baselines that do no work."""

import json
import logging
import math
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec
from io import BytesIO
from statistics import median
from typing import Any

import pyarrow as pa
from confluent_kafka import OFFSET_END

from ...streams.errors import BrokerError
from ...streams.ingest.serde import Encoder
from ...streams.kafka import TopicReader, offsets_at
from ...streams.records import Input
from ..config import Settings
from ..query import query
from . import peers
from .harness import Harness, Workload

log = logging.getLogger(__name__)

_SCHEMA: Any = {
    "type": "record",
    "name": "Payment",
    "fields": [
        *({"name": name, "type": "string"} for name in ("id", "src", "dst")),
        {"name": "time", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {"name": "amount", "type": ["null", "double"]},
    ],
}
_FRAME = (1).to_bytes(5)


@dataclass(frozen=True, slots=True)
class AvroEncoder(Encoder):
    """Writes edges as Avro with a registry's frame. Labels and watermarks stay JSON."""

    def inputs(self, kind: Input, rows: pa.Table) -> list[bytes]:
        from fastavro import parse_schema, schemaless_writer

        if kind != "edges":
            return Encoder.inputs(self, kind, rows)
        schema, messages = parse_schema(_SCHEMA), []
        for edge in rows.select([each["name"] for each in _SCHEMA["fields"]]).to_pylist():
            schemaless_writer(message := BytesIO(), schema, edge)
            messages.append(_FRAME + message.getvalue())
        return messages


class _Handler(BaseHTTPRequestHandler):
    """Answers any request with the schema. A worker asks once, so this is no part of its rate."""

    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"schema": json.dumps(_SCHEMA)}).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing."""


@contextmanager
def schema_server() -> Iterator[str]:
    """Serve the schema on loopback, and yield the address."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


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
