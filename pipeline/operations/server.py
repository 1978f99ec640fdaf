"""Serves a worker's /metrics, /healthz and /readyz, from a thread of its own."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ...streams.errors import ConfigError
from ..config.sections import Metrics as Settings
from .metrics import Metrics

log = logging.getLogger(__name__)

_DEFAULT_ADDRESS = "127.0.0.1", 9464


@contextmanager
def serve_metrics(metrics: Metrics, settings: Settings) -> Iterator[None]:
    """Serve the metrics and the probes at `metrics.listen`, for as long as the block runs."""
    if settings.listen == "off":
        yield
        return
    with _bind(settings, partial(_Handler, metrics)) as server:
        Thread(target=server.serve_forever, args=(0.1,), name="metrics", daemon=True).start()
        host, port = server.socket.getsockname()[:2]
        log.info("Metrics are at http://%s:%d/metrics", f"[{host}]" if ":" in host else host, port)
        try:
            yield
        finally:
            server.shutdown()


def _bind(settings: Settings, handler: Any) -> "_Server":
    try:
        return _Server(settings.address or _DEFAULT_ADDRESS, handler)
    except OSError as error:
        if settings.address is None:  # a second worker on this machine must start all the same
            return _Server((_DEFAULT_ADDRESS[0], 0), handler)
        raise ConfigError(
            f"metrics.listen: {settings.listen} cannot be listened on ({error.strerror}). "
            'Choose another address, or "off".'
        ) from error


class _Server(ThreadingHTTPServer):
    """An HTTP server for IPv4 or IPv6 that does not print failed requests."""

    def __init__(self, address: tuple[str, int], handler: Any) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("A request for metrics failed", exc_info=True)  # a prober that hung up


class _Handler(BaseHTTPRequestHandler):
    """Answers one request for /metrics, /healthz or /readyz."""

    timeout = 10

    def __init__(self, metrics: Metrics, *arguments: Any) -> None:
        self._metrics = metrics
        super().__init__(*arguments)

    def do_GET(self) -> None:
        health = self._metrics.health
        path = self.path.partition("?")[0]
        probes = {"/healthz": health.why_dead, "/readyz": health.why_not_ready}
        if path == "/metrics":
            self._answer(
                HTTPStatus.OK, generate_latest(self._metrics.registry), CONTENT_TYPE_LATEST
            )
        elif path not in probes:
            self._answer(HTTPStatus.NOT_FOUND, b"Try /metrics, /healthz or /readyz.\n")
        elif reason := probes[path]():
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{reason}\n".encode())
        else:
            self._answer(HTTPStatus.OK, f"{health.phase}\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since probes come every few seconds."""

    def _answer(self, status: HTTPStatus, body: bytes, content_type: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
