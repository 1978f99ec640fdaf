"""Runs a server in this process, on Uvicorn, until a signal."""

import resource
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

import uvicorn

from ...streams.errors import ConfigError
from ..config.config import Config
from ..config.home import Home
from ..operations.connections import Connections
from ..operations.http import http_server
from ..operations.listener import Listener
from .app import create_app
from .metrics import ServeMetrics
from .service import DecisionService

# Each time that a request's thread gives up the GIL, as in any kernel, a thread that sends or
# follows may keep it for this long. By default that is 5 ms.
_SWITCH_INTERVAL_S = 0.0001
_MOST_CONNECTIONS = 4_096
_STOP_WITHIN_S = 40


def run_server(home: Home, config: Config, listener: Listener) -> None:
    """Serve until Ctrl-C or SIGTERM. Requests under way are answered, and decisions are sent."""
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    with prepared_server(home, config, listener) as server, suppress(KeyboardInterrupt):
        server.run([listener.socket])


@contextmanager
def prepared_server(home: Home, config: Config, listener: Listener) -> Iterator[uvicorn.Server]:
    """Start all that a server needs, and yield it for the caller to run.

    If a part fails, the server exits, and the error is raised at the end of the block.
    """
    if config.task != "edge":
        raise ConfigError('`serve` decides on payments, so it needs stream.task = "edge".')
    metrics, stop, ended = ServeMetrics(), threading.Event(), Future[None]()
    service = DecisionService(home, config, metrics)
    # Half of the process's files stay free, for the journal, Kafka, MLflow and the archive.
    most = _allow_files(2 * _MOST_CONNECTIONS) // 2
    connections = Connections(most, lambda cause: metrics.dropped.labels(cause).inc())
    metrics.connections.set_function(lambda: len(connections))
    server = http_server(create_app(config, service, metrics, listener.token), connections)

    def run_service() -> None:
        try:
            ended.set_result(service.run(stop))
        except BaseException as error:
            ended.set_exception(error)
        server.should_exit = True

    threading.Thread(target=run_service, name="service", daemon=True).start()
    try:
        yield server
    finally:
        stop.set()
        with suppress(TimeoutError):
            ended.result(_STOP_WITHIN_S)


def _allow_files(wanted: int) -> int:
    """Raise the limit on open files as far as needed and allowed. Return how many may be open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed
