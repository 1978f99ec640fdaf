"""What the parts of a server share: its settings, its journal and its Prometheus metrics."""

from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from ....streams.errors import BrokerError, Interrupted
from ....streams.kafka import Cluster
from ...config import Config, Home
from ...engine import ACTIONS
from ...sources import cluster_for
from .journal import Journal

_BUCKETS_S = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1)
_STATUSES = (200, 400, 401, 403, 409, 413, 422, 500, 503)


class ServeMetrics:
    """The series of one `serve` process."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def make(kind: Any, name: str, text: str, *labels: str, **options: Any) -> Any:
            return kind(f"deftstream_serve_{name}", text, labels, registry=self.registry, **options)

        requests = make(Counter, "requests", "Requests for a decision.", "status")
        decisions = make(Counter, "decisions", "Decisions, without retries.", "action")
        self.requests = {status: requests.labels(status) for status in _STATUSES}
        self.decisions = [decisions.labels(action) for action in ACTIONS]
        self.rule_hits = make(Counter, "rule_hits", "Decisions on which a rule fired.", "rule")
        self.seconds = make(
            Histogram, "seconds", "From a request to its answer.", buckets=_BUCKETS_S
        )
        self.ready = make(Gauge, "ready", "1 if /readyz passes.")
        self.stale = make(Gauge, "stale", "1 if answers say so.")
        self.rules_broken = make(Gauge, "rules_broken", "1 if the file of rules is not in force.")
        self.model_version = make(Gauge, "model_version", "The arrival model's version, or 0.")
        self.model_behind = make(Gauge, "model_behind", "1 if the champion cannot be served.")
        self.suspicion_behind = make(Gauge, "suspicion_behind", "1 if closes cannot be read.")
        self.doubts = make(Counter, "doubts", "Requests decided without something.", "reason")
        self.connections = make(Gauge, "connections", "Open connections.")
        self.dropped = make(Counter, "connections_dropped", "Connections cut off.", "cause")
        self.unsent = make(Gauge, "unsent", "Decisions that wait in the journal.", "to")


@dataclass(frozen=True, slots=True)
class ServeContext:
    """What all the threads of one `serve` process share."""

    home: Home
    config: Config
    journal: Journal
    metrics: ServeMetrics

    @property
    def archive_uri(self) -> str:
        return self.home.archive_uri(self.config)

    @property
    def header(self) -> tuple[str, bytes]:
        """The header of this server's records in Kafka, by which it knows not to read them."""
        return "deftstream-server", self.journal.name.encode()

    @property
    def decided_header(self) -> tuple[str, bytes]:
        """The same on the topic `decided`, where it does read its own until it has caught up."""
        return "deftstream-decided-by", self.journal.name.encode()

    def followed_topics(self, cluster: Cluster) -> list[str]:
        """The topics that a server reads. It goes without `decided` if the ACLs hide that."""
        names = self.config.topic_names
        topics = [topic for topic, kind in self.config.input_topics.items() if kind != "nodes"]
        try:
            topics += cluster.count_partitions(names.decided)
        except Interrupted:
            raise
        except BrokerError:
            pass  # its sender says so
        return [*topics, names.decisions]

    def connect(self, *topics: str) -> Cluster:
        """The cluster, with the server's topics and any other `topics` of the stream made.

        A local broker may have moved since the last call.
        """
        config, cluster = self.config, cluster_for(self.home, self.config)
        spare = set(config.spared_topics) - {config.topic_names.decisions, *topics}
        cluster.create_topics(config.topic_names, config.kafka.partitions, spare)
        return cluster
