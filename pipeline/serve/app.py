"""The server's HTTP routes, as an ASGI app."""

import asyncio
import hmac
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from ...streams.records.times import SECOND
from ...streams.records.types import Reason
from ...streams.serde.deserializer import Deserializer
from ...streams.serde.encoding import encode
from ...streams.serde.messages import InvalidRecord
from ...streams.windowing.spec import FOREVER
from ..config.config import Config
from ..operations.http import metrics_route, probe_route
from ..operations.listener import names_loopback
from ..runtime.codecs import decoder_for
from .metrics import ServeMetrics
from .openapi import MAX_BODY_BYTES, describe
from .replies import Reply, Request

log = logging.getLogger(__name__)

_JSON = "application/json"
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    413: {"Connection": "close"},
    503: {"Retry-After": "1"},
}
_TOO_LARGE = Reply.refusal(413, "too_large", f"a request may have {MAX_BODY_BYTES:,} bytes")
_OVERLOADED = Reply.refusal(503, "overloaded", "serve.max_waiting requests are waiting already.")
_FAILED = Reply.refusal(500, "internal", "The decision failed. See the server's log.")

Answerer = Callable[[list[Request]], list[Reply]]


class Service(Protocol):
    """What the routes need of the rest of the server."""

    @property
    def answerer(self) -> Answerer | None:
        """None while there is no history to answer from."""
        ...

    @property
    def doubts(self) -> tuple[Reason, ...]:
        """What every decision has to do without just now. See `Request.doubts`."""
        ...

    def why_not_ready(self) -> str | None: ...

    def warnings(self) -> list[str]: ...


def create_app(config: Config, service: Service, metrics: ServeMetrics, token: str) -> Starlette:
    """The app. With no `token`, it must listen only on loopback."""
    decisions, description = (
        _Decisions(config, service, token),
        encode(describe(config, bool(token))),
    )

    async def decide(request: HttpRequest) -> Response:
        began_s = time.perf_counter()
        status, body = await decisions.reply(request)
        metrics.requests[status].inc()
        metrics.seconds.observe(time.perf_counter() - began_s)
        return Response(body, status, _HEADERS.get(status), _JSON)

    async def openapi(_: HttpRequest) -> Response:
        return Response(description, media_type=_JSON)

    async def no_route(_: HttpRequest, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        reply = Reply.refusal(
            error.status_code, "no_route", "POST to /v1/decisions, or GET /openapi.json."
        )
        return Response(reply.body, reply.status, error.headers, _JSON)

    routes = [
        Route("/v1/decisions", decide, methods=["POST"]),
        Route("/openapi.json", openapi),
        probe_route("/healthz", lambda: None, lambda: "alive"),
        probe_route(
            "/readyz", service.why_not_ready, lambda: "\n".join(["ready", *service.warnings()])
        ),
        metrics_route(metrics.registry),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: no_route})


class _Decisions:
    """Checks requests, and hands all that came in one turn of the event loop to the decider.

    So a lone request waits for nothing, and under load the cost of each one falls.
    """

    def __init__(self, config: Config, service: Service, token: str) -> None:
        # A request is JSON, and so never waits for a Schema Registry.
        decoder = replace(decoder_for(config), deserializer=Deserializer())
        self._service, self._token, self._decoder = service, token.encode(), decoder
        self._sharded, self._most = config.sharded, config.serve.max_waiting
        self._tolerance = None if config.axis.stepped else config.future_tolerance
        self._waiting: list[tuple[Request, asyncio.Future[Reply]]] = []

    async def reply(self, http: HttpRequest) -> Reply:
        if refusal := self._refuse_caller(http):
            return refusal
        if (body := await _body_of(http)) is None:
            return _TOO_LARGE
        if len(self._waiting) >= self._most:
            return _OVERLOADED
        try:
            latest = FOREVER if self._tolerance is None else time.time() * SECOND + self._tolerance
            edge, unpriced = self._decoder.decode_request(body, latest)
            shard = self._shard(http)
        except InvalidRecord as error:
            reason, detail = error.args
            return Reply.refusal(
                {"invalid_json": 400, "too_large": 413}.get(reason, 422), reason, detail
            )
        if self._service.answerer is None:
            return Reply.refusal(503, "starting", self._service.why_not_ready() or "")
        doubts = self._service.doubts
        if unpriced:
            doubts += (Reason("server.no_rate", f"The amount is unknown: {unpriced}"),)
        request, loop = Request(edge, shard, body, doubts), asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._answer_all)
        self._waiting.append((request, future := loop.create_future()))
        return await future

    def _answer_all(self) -> None:
        waiting, self._waiting, answerer = self._waiting, [], self._service.answerer
        assert answerer
        try:
            replies = answerer([request for request, _ in waiting])
        except Exception:
            log.exception("Decisions failed")
            replies = [_FAILED] * len(waiting)
        for (_, future), reply in zip(waiting, replies, strict=True):
            if not future.cancelled():
                future.set_result(reply)

    def _refuse_caller(self, http: HttpRequest) -> Reply | None:
        headers = http.headers
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() == "bearer" and hmac.compare_digest(
                given.strip().encode("latin-1"), self._token
            ):
                return None
            return Reply.refusal(
                401, "unauthorised", "Send the header Authorization: Bearer TOKEN."
            )
        # Any web page can make a browser post to loopback, and a decision changes history.
        if "origin" in headers or not names_loopback(headers.get("host", "localhost")):
            detail = "Without a token, only programs on this machine are answered, and no web page."
            return Reply.refusal(403, "forbidden", detail)
        return None

    def _shard(self, http: HttpRequest) -> int:
        given = http.query_params.get("shard") if http.scope["query_string"] else None
        if given is None and self._sharded:
            raise InvalidRecord(
                "missing_field", "this stream is sharded, so add ?shard=N to the URL"
            )
        if given is not None and not (given.isascii() and given.isdecimal() and len(given) < 10):
            raise InvalidRecord("invalid_field", "shard must be a partition of the edge topic")
        return int(given or 0)


async def _body_of(http: HttpRequest) -> bytes | None:
    """The request's body, or None as soon as it is known to be too large."""
    if int(http.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return None
    body = b""
    try:
        async for chunk in http.stream():
            if len(body := body + chunk) > MAX_BODY_BYTES:
                return None
    except ClientDisconnect:
        return b""
    return body
