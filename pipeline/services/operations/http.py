"""The HTTP server of `serve` and of a worker's metrics, with bounds on what clients can hold."""

import asyncio
import json
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

# `Connections` and `BoundedConnection` limit the time, the files and the memory that clients can
# hold. Uvicorn waits for ever for a request, and reads headers of any size. Its `limit_concurrency`
# closes no connection, and refuses the newcomer, who is the one most likely to be honest.

REQUEST_S = 10  # for a request to arrive whole, and for its response to be taken
IDLE_S = 75  # longer than load balancers keep an idle connection
MAX_HEADER_BYTES = 32 << 10

_MOST_PIPELINED = 256
_SWEEP_EVERY_S = 0.5

Cause = Literal["slow", "crowded", "invalid"]
_Queue = OrderedDict["BoundedConnection", float]  # since when each has been in it, oldest first

_MALFORMED = 400, "invalid_http", "The request is not HTTP/1.1. Is the caller using TLS?"
_LONG_HEADERS = 431, "too_large", f"a request's headers may have {MAX_HEADER_BYTES:,} bytes"


class Connections:
    """One server's open connections. Each is idle, or else has a request under way.

    A connection beyond `most` takes the place of the oldest of the more numerous kind. So clients
    that never finish a request crowd out each other, and neither a newcomer nor a pool in use.

    Args:
        on_drop: Is told why a connection has been cut off.
    """

    def __init__(self, most: int, on_drop: Callable[[Cause], None] = lambda _: None) -> None:
        self.on_drop, self._most = on_drop, most
        self._busy: _Queue = OrderedDict()
        self._idle: _Queue = OrderedDict()
        self._is_sweeping = False

    def __len__(self) -> int:
        return len(self._busy) + len(self._idle)

    def admit(self, connection: "BoundedConnection") -> None:
        if len(self) >= self._most:
            self._drop(next(iter(max(self._busy, self._idle, key=len))), "crowded")
        self._busy[connection] = time.monotonic()
        self._sweep_later()

    def wake(self, connection: "BoundedConnection") -> None:
        """Start a request's time, unless one is under way."""
        if self._idle.pop(connection, None) is not None:
            self._busy[connection] = time.monotonic()

    def finish(self, connection: "BoundedConnection", *, has_more: bool) -> None:
        """End a request's time, and start that of the next if it has begun to come."""
        if self._busy.pop(connection, None) is not None:
            (self._busy if has_more else self._idle)[connection] = time.monotonic()

    def forget(self, connection: "BoundedConnection") -> None:
        self._busy.pop(connection, None)
        self._idle.pop(connection, None)

    def _drop(self, connection: "BoundedConnection", cause: Cause) -> None:
        self.forget(connection)
        connection.transport.abort()  # `close` would wait for the client to read
        self.on_drop(cause)

    def _sweep_later(self) -> None:
        if len(self) and not self._is_sweeping:
            self._is_sweeping = True
            asyncio.get_running_loop().call_later(_SWEEP_EVERY_S, self._sweep)

    def _sweep(self) -> None:
        # Uvicorn closes an idle connection itself, but waits for what its client has yet to read.
        for queue, limit_s in ((self._busy, REQUEST_S), (self._idle, IDLE_S + REQUEST_S)):
            before_s = time.monotonic() - limit_s
            for connection in [each for each, since_s in queue.items() if since_s < before_s]:
                if not connection.awaits_answer:
                    self._drop(connection, "slow")
        self._is_sweeping = False
        self._sweep_later()


class BoundedConnection(HttpToolsProtocol):
    """Uvicorn's HTTP/1.1 connection, which keeps `Connections` told, and limits headers."""

    def __init__(self, connections: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._all, self._refusal = connections, _MALFORMED
        self._is_reading = self._is_refused = False
        self._framing_bytes = 0  # of this request, without its body and its first piece

    @property
    def awaits_answer(self) -> bool:
        """Whether it is the server that is slow, and not the client."""
        cycle = self.cycle
        is_owed = cycle and not (cycle.more_body or cycle.response_complete)
        return bool(is_owed) and not self.flow.write_paused

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._all.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._all.forget(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        self._all.wake(self)
        self._framing_bytes += len(data)
        super().data_received(data)
        # The parser gathers a header until it ends, so one that never does is caught here.
        if self._is_reading and self._framing_bytes > MAX_HEADER_BYTES and not self._is_refused:
            self._refuse(*_LONG_HEADERS)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_reading, self._framing_bytes = True, 0

    def on_headers_complete(self) -> None:
        """An exception ends the parsing, and leads to `send_400_response`."""
        size = len(self.url) + sum([len(name) + len(value) + 4 for name, value in self.headers])
        if size > MAX_HEADER_BYTES:
            self._refusal = _LONG_HEADERS
            raise ValueError("the headers are too long")
        if len(self.pipeline) >= _MOST_PIPELINED:
            raise ValueError("too many requests are pipelined")
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._framing_bytes -= len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._is_reading = False
        if self.cycle.response_complete:  # it was answered before its body had come
            self._all.finish(self, has_more=False)

    def on_response_complete(self) -> None:
        self._all.finish(self, has_more=self._is_reading or bool(self.pipeline))
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(*self._refusal)

    def _refuse(self, status: int, error: str, detail: str) -> None:
        """Answer, and discard what more comes: to close now would lose the answer in a reset."""
        self._is_refused = True
        self._all.on_drop("invalid")
        if self.cycle and not self.cycle.response_complete:  # it would pass for an earlier one's
            self.transport.abort()
            return
        body = json.dumps({"error": error, "detail": detail}).encode()
        head = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n"
        self.transport.write(STATUS_LINE[status] + head % len(body) + body)
        self.transport.write_eof()


def http_server(app: ASGIApp, connections: Connections) -> uvicorn.Server:
    """A quiet Uvicorn server whose clients are held to the limits of `connections`."""
    protocol: Any = partial(BoundedConnection, connections)
    settings = uvicorn.Config(
        app,
        http=protocol,
        log_config=None,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_S,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(settings)


def probe_route(path: str, why_not: Callable[[], str | None], state: Callable[[], str]) -> Route:
    """A route that answers 503 with the reason if there is one, and else 200 with the state."""

    async def probe(_: Request) -> Response:
        reason = why_not()
        return PlainTextResponse(f"{reason or state()}\n", 503 if reason else 200)

    return Route(path, probe)


def metrics_route(registry: CollectorRegistry) -> Route:
    async def series(_: Request) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return Route("/metrics", series)
