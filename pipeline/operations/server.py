"""Serves a worker's /metrics, /healthz and /readyz, from a thread of its own."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.applications import Starlette
from starlette.responses import PlainTextResponse

from ...streams.errors import ConfigError
from ...streams.waiting import in_background
from ..config.sections import Metrics as Settings
from .connections import Connections
from .http import http_server, metrics_route, probe_route
from .listener import Listener
from .metrics import Metrics

log = logging.getLogger(__name__)

_DEFAULT_ADDRESS = "127.0.0.1", 9464
_MOST_CONNECTIONS = 64


@contextmanager
def serve_metrics(metrics: Metrics, settings: Settings) -> Iterator[None]:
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


def _bind(settings: Settings) -> socket.socket:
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
