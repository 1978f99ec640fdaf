"""A worker's /metrics, /healthz and /readyz. Counters count only what has been committed."""

import logging
import socket
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse

from ....streams.errors import ConfigError
from ....streams.records import Poll, RejectionReason
from ....streams.waiting import in_background
from ...checkpoints import PendingCommit
from ...config import MetricsSection
from .http import Connections, http_server, metrics_route, probe_route
from .listener import Listener

log = logging.getLogger(__name__)

Phase = Literal["starting", "recovering", "collecting", "scoring", "standby", "waiting"]

_SILENT_S = 15  # a fetch returns several times a second, even with nothing in it
_STUCK_S = 15 * 60


class Health:
    """The phase that a worker is in, and when it last made progress.

    Args:
        clock: Monotonic time, in seconds.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.phase: Phase = "starting"
        self._clock = clock
        self._progressed_at_s = clock()
        self._busy = False

    @contextmanager
    def step(self, phase: Phase) -> Iterator[None]:
        """Mark one unit of progress: a recovery, or the processing of one poll."""
        self.phase = phase
        self._progressed_at_s = self._clock()
        self._busy = True
        try:
            yield
        finally:
            self._progressed_at_s = self._clock()
            self._busy = False

    def why_dead(self) -> str | None:
        """Why the worker needs a restart, or None. A short outage of Kafka is no such reason."""
        if (
            self.phase != "standby"
            and (stuck_s := self._clock() - self._progressed_at_s) > _STUCK_S
        ):
            return f"It has made no progress for {stuck_s / 60:.0f} minutes, while {self.phase}."
        return None

    def why_not_ready(self) -> str | None:
        """Why the worker is not ready, or None. A standby is ready, so rolling updates go on."""
        if self.phase in ("starting", "recovering"):
            return f"It is {self.phase}."
        if self.phase == "waiting":
            return "It is waiting for the Schema Registry or the archive's store. See its log."
        silent_s = self._clock() - self._progressed_at_s
        if self.phase != "standby" and not self._busy and silent_s > _SILENT_S:
            return f"Kafka has not answered for {silent_s:.0f} s."
        return self.why_dead()


Role = Literal["champion", "challenger"]

_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_SUMMARY_COUNTERS = {
    "edges": "Edges in closed windows, less repeats.",
    "labels": "Labels delivered in windows that also held edges or nodes.",
    "late": "Edges that came after their own window had closed.",
    "duplicates": "Repeats that were counted once.",
    "scores": "Final scores.",
    "alerts": "Alerts.",
}


class Metrics:
    """The Prometheus series of one worker process. docs/reference/metrics.md lists them.

    Attributes:
        health: The state behind `/healthz` and `/readyz`.
        registry: Holds every series, for `/metrics`.
    """

    def __init__(self) -> None:
        self.health = Health()
        self.registry = CollectorRegistry()
        self._shards: set[int] = set()
        ProcessCollector(registry=self.registry)

        def make(kind: Any, name: str, text: str, *labels: str, **options: Any) -> Any:
            return kind(f"deftstream_{name}", text, labels, registry=self.registry, **options)

        self._counts = {name: make(Counter, name, text) for name, text in _SUMMARY_COUNTERS.items()}
        self._windows = make(Counter, "windows", "Closed windows that held edges or nodes.")
        self._rejected = make(Counter, "rejected", "Records that could not be used.", "reason")
        self._gaps = make(Counter, "gaps", "Stretches of input that are known to be missing.")
        self._previews = make(Counter, "previews", "Previews that were handed to the producer.")
        self.recoveries = make(Counter, "recoveries", "Attempts to go back to the last commit.")
        self._model_failures = make(Counter, "model_failures", "Models that were dropped.", "role")
        self._stages = make(
            Histogram, "stage_seconds", "The time of each stage.", "stage", buckets=_BUCKETS_S
        )
        self._lag = make(Gauge, "lag_records", "Offsets yet to be read.", "topic", "partition")
        self._watermark = make(Gauge, "watermark", "Event time: epoch seconds, or a step.", "shard")
        self._open = make(Gauge, "open_edges", "Edges in windows that are open.", "shard")
        self._history = make(Gauge, "history_records", "Accounts, pairs and edges held.", "shard")
        self._model = make(Gauge, "model_version", "The version in service, or 0.", "shard", "role")
        self._missing = make(Gauge, "field_missing", "1 while edges lack a mapped field.", "field")
        self.rules_broken = make(Gauge, "rules_broken", "1 if the file of rules is not in force.")
        self._committed = make(Gauge, "last_commit_seconds", "Its time, since the epoch.", "shard")

        # A series that begins at 1 shows no increase.
        for reason in get_args(RejectionReason):
            self._rejected.labels(reason)
        for role in get_args(Role):
            self._model_failures.labels(role)
        make(Gauge, "ready", "1 if /readyz passes.").set_function(
            lambda: self.health.why_not_ready() is None
        )
        phases = make(Gauge, "phase", "1 for the worker's phase, and 0 for the others.", "phase")
        for phase in get_args(Phase):
            phases.labels(phase).set_function(lambda phase=phase: self.health.phase == phase)

    def timing(self, stage: str) -> AbstractContextManager[object]:
        """A context manager that times one run of a stage."""
        return self._stages.labels(stage).time()

    def record_poll(self, poll: Poll) -> None:
        """Set each partition's lag."""
        for topic, ends in poll.ends.items():
            for partition, end in ends.items():
                self._lag.labels(topic, partition).set(
                    max(end - poll.positions[topic][partition], 0)
                )

    def record_shard(
        self,
        shard: int,
        *,
        watermark: float | None,
        open_edges: int,
        history: int,
        champion: str | None,
        challenger: str | None,
    ) -> None:
        """Set a shard's gauges. `watermark` is in epoch seconds or steps, `history` in records."""
        if watermark is not None:
            self._watermark.labels(shard).set(watermark)
        self._open.labels(shard).set(open_edges)
        self._history.labels(shard).set(history)
        for role, version in (("champion", champion), ("challenger", challenger)):
            self._model.labels(shard, role).set(int(version or 0))

    def record_commit(self, shard: int, pending: PendingCommit) -> None:
        """Count a commit. A collected window's input counts when it closes, its scores later."""
        closed = pending.closed
        scored = pending.summaries
        for name, counter in self._counts.items():
            windows = {"scores": scored, "alerts": scored + pending.collected}.get(name, closed)
            counter.inc(sum(getattr(each, name) for each in windows))
        for summary in scored:
            for stage, ms in summary.timings_ms.items():
                self._stages.labels(stage).observe(ms / 1_000)
        for record in pending.rejected:
            self._rejected.labels(record.reason).inc()
        self._windows.inc(len(closed))
        self._gaps.inc(len(pending.gaps))
        self._committed.labels(shard).set_to_current_time()

    def record_field(self, path: str, *, is_missing: bool) -> None:
        self._missing.labels(path).set(is_missing)

    def record_model_failure(self, role: Role) -> None:
        self._model_failures.labels(role).inc()

    def record_previews(self, count: int, seconds: float) -> None:
        self._previews.inc(count)
        self._stages.labels("preview").observe(seconds)

    def record_assignment(self, shards: Collection[int]) -> None:
        """Clear the gauges after a rebalance, since a stale figure would raise a false alarm.

        A shard that stays keeps the time of its last commit, so that repeated recoveries show.
        """
        for gauge in (self._lag, self._watermark, self._open, self._history, self._model):
            gauge.clear()
        for shard in self._shards - set(shards):
            self._committed.remove(shard)
        for shard in set(shards) - self._shards:
            self._committed.labels(shard).set_to_current_time()
        self._shards = set(shards)


_DEFAULT_ADDRESS = "127.0.0.1", 9464
_MOST_CONNECTIONS = 64


@contextmanager
def serve_metrics(metrics: Metrics, settings: MetricsSection) -> Iterator[None]:
    """Serve the metrics and the probes at `metrics.listen`, for as long as the block runs."""
    if settings.listen == "off":
        yield
        return
    server = http_server(_app(metrics), Connections(_MOST_CONNECTIONS))
    with _bind(settings) as listening:
        log.info("Metrics are at %smetrics", Listener(listening, "").url)
        with in_background("metrics", lambda _: server.run([listening])):
            try:
                yield
            finally:
                server.should_exit = server.force_exit = True


def _app(metrics: Metrics) -> Starlette:
    health, hint = metrics.health, "Try /metrics, /healthz or /readyz.\n"
    routes = [
        probe_route("/healthz", health.why_dead, lambda: health.phase),
        probe_route("/readyz", health.why_not_ready, lambda: health.phase),
        metrics_route(metrics.registry),
    ]

    async def no_route(*_: object) -> PlainTextResponse:
        return PlainTextResponse(hint, 404)

    return Starlette(routes=routes, exception_handlers={404: no_route})


def _bind(settings: MetricsSection) -> socket.socket:
    address = settings.address or _DEFAULT_ADDRESS
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    try:
        return socket.create_server(address, family=family, dualstack_ipv6=address[0] == "::")
    except OSError as error:
        if settings.address is None:  # a second worker on this machine must start all the same
            return socket.create_server((_DEFAULT_ADDRESS[0], 0))
        cause = str(error.strerror).partition(" (while")[0]
        raise ConfigError(
            f"metrics.listen: {settings.listen} cannot be listened on ({cause}). "
            'Choose another address, or "off".'
        ) from error
