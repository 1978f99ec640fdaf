"""A server's Prometheus metrics. docs/reference/metrics.md lists them."""

from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from ..scoring.policy import ACTIONS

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
        self.doubts = make(Counter, "doubts", "Requests decided without something.", "reason")
        self.connections = make(Gauge, "connections", "Open connections.")
        self.dropped = make(Counter, "connections_dropped", "Connections cut off.", "cause")
        self.unsent = make(Gauge, "unsent", "Decisions that wait in the journal.", "to")
